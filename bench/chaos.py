"""Kills and stops Millrace's processes at random, and holds the models against unbroken runs'.

The seed decides the jobs, the victims and the pauses. Where each lands also depends on timing.
"""

import argparse
import json
import os
import random
import re
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import grpc
import numpy as np
from safetensors.numpy import load
from service_api import HOME, ROOT, Api, state_of
from victims import ROLES, Victim, living, named_shared_memory, until

BIN = ROOT / "build" / "bin"
ENV = {"PATH": "/usr/bin:/bin", "CUDA_VISIBLE_DEVICES": "", "HOME": HOME}
NODE_TIMEOUT = 3
ROUNDING = 1e-3
WORKERS = ("sampler", "trainer")
PHASES = ["loading", "starting", "train", "valid", "test"]
GRAPH = "--nodes 100000 --features 32 --classes 5 --split 0.1,0.2,0.7"
# Ranking the cache makes loading last long enough to be struck.
COMMON = (
    "--fanout 10 10 --hidden 64 --batch-size 128 --epochs 6 --threads 1 --feature-store mapped "
    "--cache-percentage 0.2 --presample-epoch 10 --checkpoint-steps 7 --stall-seconds 2 "
    "--max-restarts 1000"
)
JOBS = [
    ("submit", "--trainers 2 --samplers 2"),
    ("submit", "--hosts 2 --min-hosts 2 --samplers 1"),
    ("train", "--trainers 2 --samplers 2 --batches-per-step 3"),
    ("submit", "--hosts 3 --samplers 1"),
    ("submit", "--samplers auto --queue-slots 1"),
]


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise SystemExit(f"error: {complaint}")


class Site:
    """A coordinator and three nodes, each in a session of its own, and started again when dead."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.address = folder, "127.0.0.1:0"
        self.sessions: set[int] = set()
        self.absent: set[str] = set()
        self.services = {"coordinator": self.start_service("coordinator")}
        log = folder / "coordinator.log"
        require(until(lambda: "serving jobs on" in log.read_text(), 30), "no coordinator")
        self.address = re.findall(r"serving jobs on (\S+)", log.read_text())[0]
        self.services |= {name: self.start_service(name) for name in "abc"}
        self.api = Api(self.address)

    def spawn(self, name: str, words: Sequence[object]) -> subprocess.Popen[bytes]:
        with (self.folder / f"{name}.log").open("a") as log:
            process = subprocess.Popen(
                list(map(str, words)), stdout=log, stderr=log, env=ENV, start_new_session=True
            )
        self.sessions.add(process.pid)
        return process

    def start_service(self, name: str) -> subprocess.Popen[bytes]:
        if name == "coordinator":
            flags = f"--listen {self.address} --node-timeout {NODE_TIMEOUT}"
        else:
            flags = f"--coordinator {self.address} --node-name {name} --collective-interface lo"
        program = BIN / ("millrace-coordinator" if name == "coordinator" else "millrace-node")
        folders = ["--state", self.folder / name, "--data-root", self.folder]
        return self.spawn(name, [program, *flags.split(), *folders])

    def revive(self) -> None:
        for name, process in self.services.items():
            if process.poll() is not None and name not in self.absent:
                require(process.returncode == -signal.SIGKILL, f"{name} ended by itself")
                self.services[name] = self.start_service(name)

    def await_nodes(self) -> None:
        def all_ready() -> bool:
            self.revive()
            with suppress(grpc.RpcError):
                return len([node for node in self.api.ListNodes().nodes if node.ready]) == 3
            return False

        self.absent.clear()
        require(until(all_ready, 60), "the nodes did not come back")

    def close(self) -> None:
        self.api.channel.close()
        for process in living(self.sessions):
            with suppress(ProcessLookupError):
                os.killpg(process.session, signal.SIGKILL)
        for service in self.services.values():
            service.wait()


class LocalRun:
    """`millrace train`."""

    def __init__(self, site: Site, name: str, flags: list[str]) -> None:
        self.out, self.log_path = site.folder / name, site.folder / f"{name}.log"
        words = [BIN / "millrace", "train", site.folder / "graph", *flags, "--out", self.out]
        self.process = site.spawn(name, words)

    def sessions(self) -> set[int]:
        return {self.process.pid}

    def phase(self) -> str:
        return "local" if self.process.poll() is None else "ended"

    def history(self) -> str:
        return self.log_path.read_text()


class ServedRun:
    def __init__(self, site: Site, flags: list[str]) -> None:
        self.site = site
        words = [str(BIN / "millrace"), "submit", "graph", *flags, "--server", site.address]
        done = subprocess.run(words, capture_output=True, text=True, env=ENV, cwd="/")
        require(done.returncode == 0, done.stderr)
        self.id = done.stdout.strip()
        self.out = site.folder / "coordinator" / "jobs" / self.id

    def sessions(self) -> set[int]:
        return {process.pid for process in self.site.services.values()}

    def phase(self) -> str:
        self.site.revive()
        try:
            job = self.site.api.job(self.id)
        except grpc.RpcError:
            return "away"
        if state_of(job) != "running":
            return "ended" if job.HasField("end_time") else state_of(job)
        trainers = sum(process.role == "trainer" for process in job.processes)
        if trainers < job.spec.hosts * job.spec.trainers or job.progress.phase == 0:
            return "starting"
        return PHASES[1 + int(job.progress.phase)]

    def history(self) -> str:
        events = self.site.api.WatchJob(job_id=self.id)
        return "".join(str(event) for update in events for event in update.events)


Run = LocalRun | ServedRun


def await_phase(run: Run, phase: str, seconds: float) -> None:
    until(lambda: run.phase() in (phase, "local", "ended"), seconds)


class Chaos:
    def __init__(self, site: Site, seed: int, patient: bool) -> None:
        self.site, self.random, self.patient = site, random.Random(seed), patient
        self.faults: Counter[tuple[str, str]] = Counter()
        self.phases: Counter[str] = Counter()
        self.outcomes: Counter[str] = Counter()
        self.references: dict[str, bytes] = {}
        self.started = time.time()
        self.seen_pids: set[str] = set()
        self.dead_workers: list[int] = []
        self.deaths = self.explained = self.restarts = self.jobs = 0
        self.largest_difference = 0.0

    def start(self, command: str, flags: str) -> Run:
        self.site.await_nodes()
        self.jobs += 1
        words = f"{COMMON} {flags}".split()
        if command == "train":
            return LocalRun(self.site, f"run{self.jobs}", words)
        return ServedRun(self.site, words)

    def finish(self, run: Run) -> bytes:
        require(until(lambda: run.phase() == "ended", 180), f"{run.out} did not end")
        result = run.out / "result.json"
        succeeded = result.exists() and json.loads(result.read_text())["state"] == "succeeded"
        require(succeeded, f"{run.out} failed:\n{run.history()[-3000:]}")
        self.restarts += json.loads(result.read_text())["restarts"]
        return (run.out / "model.safetensors").read_bytes()

    def strike(self, run: Run, phase: str, role: str, sign: str) -> None:
        processes = living(run.sessions())
        self.seen_pids |= {str(process.pid) for process in processes}
        busy = {each.session for each in processes if each.role in WORKERS}
        victims = [each for each in processes if each.role == role]
        victims = [each for each in victims if each.session in busy] or victims
        if not victims:
            return
        victim = Victim(victims[int(self.random.random() * len(victims))])
        if victim.kill() if sign == "SIGKILL" else self.freeze(run, victim):
            self.faults[role, sign] += 1
            self.phases[phase] += 1
            if role in WORKERS and victim.ends_within(0):
                self.dead_workers.append(victim.process.pid)

    def freeze(self, run: Run, victim: Victim) -> bool:
        """Either pauses it, perhaps for so long that it is given up, or leaves it to be found."""
        if not victim.stop():
            return False
        role = victim.process.role
        watched = role in WORKERS or (self.patient and isinstance(run, LocalRun))
        if self.random.random() < 0.5 and watched:
            require(victim.ends_within(60), f"a stopped {role} was never found")
        else:
            victim.ends_within(self.random.uniform(0, 1.5 * NODE_TIMEOUT))
            victim.send(signal.SIGCONT)
        return True

    def torment(self, run: Run, faults: int, lose_a_node: bool) -> None:
        # The test comes last, and a job that has reached it does not go back.
        wanted = self.random.choices(PHASES[:4], weights=[1, 2, 4, 3], k=faults - 2)
        for number, phase in enumerate(["loading", *wanted, "test"]):
            await_phase(run, phase, 20 if phase == "test" else 0.5)
            time.sleep(self.random.uniform(0, 1 if run.phase() == "local" else 0.03))
            if (now := run.phase()) == "ended":
                return
            # The rarest kinds first, so that even a short run has each.
            kinds = [(role, sign) for role in ROLES.values() for sign in ("SIGKILL", "SIGSTOP")]
            self.random.shuffle(kinds)
            if now in ("loading", "queued", "away"):
                kinds = [kind for kind in kinds if kind[0] in ("node", "coordinator")]
            role, sign = min(kinds, key=lambda kind: self.faults[kind] + 3 * self.random.random())
            if lose_a_node and number == faults // 2:
                self.site.absent.add("c")
                self.site.services["c"].kill()
            self.strike(run, now, role, sign)

    def run_job(self, command: str, flags: str, faults: int) -> None:
        if flags not in self.references:
            self.references[flags] = self.finish(self.start(command, flags))
        run = self.start(command, flags)
        self.torment(run, faults, lose_a_node="--hosts 3" in flags)
        model, expected = self.finish(run), self.references[flags]
        history = run.history()
        self.deaths += len(self.dead_workers)
        named = set(re.findall(r"\(pid (\d+)\) (?:was killed|hung)", history))
        self.explained += sum(str(pid) in named for pid in self.dead_workers)
        self.dead_workers.clear()
        if "--hosts 3" in flags and re.search(r"^ +hosts: [12]$", history, re.M):
            ours, theirs = load(model), load(expected)
            difference = max(float(np.abs(ours[name] - theirs[name]).max()) for name in theirs)
            require(difference < ROUNDING, f"{run.out} is {difference} from the unbroken run")
            self.largest_difference = max(self.largest_difference, difference)
            self.outcomes["lost a host, and agree to rounding"] += 1
        else:
            require(model == expected, f"{run.out} differs from the unbroken run")
            self.outcomes["identical byte for byte"] += 1

    def check_nothing_left(self) -> None:
        def left() -> list[object]:
            services = {process.pid for process in self.site.services.values()}
            return [
                *(each for each in living(self.site.sessions) if each.pid not in services),
                *self.site.folder.glob("[abc]/node/*"),
                *self.site.folder.rglob("*.partial"),
                *named_shared_memory(self.seen_pids, self.started),
            ]

        self.site.await_nodes()
        require(until(lambda: not left(), 10), f"left behind: {left()}")

    def summary(self) -> str:
        lines = [f"{self.faults.total()} faults struck:"]
        for role in ROLES.values():
            kills, stops = (self.faults[role, sign] for sign in ("SIGKILL", "SIGSTOP"))
            lines.append(f"  {role:<12}{kills:>4} SIGKILL {stops:>4} SIGSTOP")
        lines.append("by phase: " + ", ".join(f"{n} {name}" for name, n in self.phases.items()))
        lines.append(
            f"{self.restarts} restarts. The histories name {self.explained} of {self.deaths} dead "
            "workers; the others died with their job already stopping or done"
        )
        lines += [f"{count} jobs {outcome}" for outcome, count in self.outcomes.items()]
        return "\n".join([*lines, f"largest difference in a weight: {self.largest_difference:.1e}"])


def run_chaos(folder: Path, faults: int, seed: int, patient: bool = False) -> Chaos:
    """Goes on until that many faults have struck, and each kind of job has run."""
    generate = [str(BIN / "millrace"), "dataset", "generate", str(folder / "graph")]
    subprocess.run([*generate, *GRAPH.split()], check=True, capture_output=True)
    with closing(Site(folder)) as site:
        chaos = Chaos(site, seed, patient)
        done = 0
        while chaos.faults.total() < faults or done < len(JOBS):
            command, flags = JOBS[done % len(JOBS)]
            chaos.run_job(command, flags, min(10, max(4, faults // len(JOBS))))
            chaos.check_nothing_left()
            done += 1
    require(chaos.explained > chaos.deaths / 2, f"few deaths were noticed:\n{chaos.summary()}")
    return chaos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, help="a new folder to keep the logs and files in")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as scratch:
        if args.folder:
            args.folder.mkdir()
        folder = Path(args.folder or scratch).resolve()
        chaos = run_chaos(folder, args.faults, args.seed, patient=True)
    print(chaos.summary())
    require(len(chaos.faults) == 8 and set(PHASES) <= set(chaos.phases), "raise --faults")
    print("Nothing was left behind.")


if __name__ == "__main__":
    main()
