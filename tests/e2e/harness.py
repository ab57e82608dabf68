"""Runs the built executables as a user would, and looks at them from outside."""

import csv
import json
import os
import re
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import numpy as np
from prometheus_client.parser import text_string_to_metric_families
from safetensors.numpy import load
from service_api import HOME
from victims import named_shared_memory

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("MILLRACE_TEST_BUILD") or ROOT / "build").resolve() / "bin"
MILLRACE = BIN / "millrace"
# No environment is activated, and nothing of the test runner's leaks in. Any GPU is hidden.
ENV = {"PATH": "/usr/bin:/bin", "CUDA_VISIBLE_DEVICES": "", "HOME": HOME}
# Only the sanitizers' options pass, for the programs of build/sanitizers.
ENV |= {name: text for name, text in os.environ.items() if name.endswith("SAN_OPTIONS")}
SMALL = ["--fanout", "5", "5", "--hidden", "32", "--batch-size", "128"]
FOREVER = ["--epochs", "1000000"]


def millrace(*args, status=0, wrapper=(), **options):
    command = [*wrapper, MILLRACE, *map(str, args)]
    options.setdefault("env", ENV)
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == status, done.stderr
    return done


def run_script(script):
    """Returns the lines that it prints."""
    env = ENV | {"PATH": f"{BIN}:{ENV['PATH']}"}
    done = subprocess.run(["bash", "-eu", "-c", script], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return (done.stdout + done.stderr).splitlines()


def train(*args, **options):
    return json.loads(millrace("train", *args, "--json", **options).stdout)


def predicted_rows(result, *flags, out="out.csv"):
    millrace("predict", result["model"], *flags, "--out", out, "--overwrite")
    with open(out) as file:
        return list(csv.DictReader(file))


def model_bytes(result):
    return Path(result["model"]).read_bytes()


def checkpoints(folder):
    return sorted(Path(folder).glob("*.ckpt"))


def files_but_curves(folder):
    return sorted(name for name in os.listdir(folder) if not name.startswith("events."))


def history(folder):
    """Without the times."""
    lines = Path(folder, "history.jsonl").read_text().splitlines()
    return [json.loads(line) | {"seconds": None} for line in lines]


def assert_equal_to_rounding(model, expected):
    weights = load(model)
    for name, values in load(expected).items():
        np.testing.assert_allclose(weights[name], values, atol=1e-4)


def newest_state(folder):
    """The step of the newest checkpoint, and the bytes of its weights and Adam's moments."""
    header, arrays = checkpoints(folder)[-1].read_bytes().split(b"\n", 1)
    about = json.loads(header)
    return about["steps"], arrays[: 3 * 4 * about["parameters"]]


def assert_as_if_unbroken(folder, *flags):
    """Runs an endless job's flags to the step where it was stopped, into `unbroken`."""
    steps, state = newest_state(folder)
    train(*flags, "--max-steps", steps, "--out", "unbroken")
    assert newest_state("unbroken") == (steps, state)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return value


def free_ports(count):
    """A run of ports below those that the kernel hands out. Each test runner starts elsewhere."""
    for first in range(21000 + os.getpid() % 80 * 100, 30000, count):
        sockets = [socket.socket() for _ in range(count)]
        try:
            for offset, each in enumerate(sockets):
                each.bind(("127.0.0.1", first + offset))
            return list(range(first, first + count))
        except OSError:
            continue
        finally:
            for each in sockets:
                each.close()
    raise AssertionError("no free ports")


def fetch(url, **headers):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, headers=headers), timeout=10) as response:
        return response.read().decode()


def scrape(url):
    """Maps "name" or "name{label=value}" to its value; a worker's own labels are left out."""
    families = text_string_to_metric_families(fetch(url))
    values = {}
    for sample in (sample for family in families for sample in family.samples):
        labels = [f"{k}={v}" for k, v in sample.labels.items() if k not in ("job_id", "rank")]
        values[sample.name + ("{" + ",".join(labels) + "}" if labels else "")] = sample.value
    return values


def living_in_session(session):
    """The pid and name of each process in the session that is not a zombie."""
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            head, tail = stat.read_text().rsplit(")", 1)
        except OSError:
            continue
        state, _parent, _group, its_session = tail.split()[:4]
        if int(its_session) == session and state != "Z":
            found[int(stat.parent.name)] = head.split("(", 1)[1]
    return found


class Job:
    """`millrace train` in the background, in a session of its own."""

    def __init__(self, folder, *args, wrapper=(), earlier=None):
        self.out, self.log_path = folder / "out", folder / "log"
        self.started = time.time()
        if earlier:
            earlier.rename(self.out)
        with self.log_path.open("w") as log, (folder / "json").open("w") as stdout:
            self.process = subprocess.Popen(
                [*wrapper, MILLRACE, "train", *map(str, args), "--out", self.out, "--json"],
                stdout=stdout,
                stderr=log,
                env=ENV,
                start_new_session=True,
            )

    @property
    def log(self):
        return self.log_path.read_text()

    def wait_for_line(self, pattern):
        def seen():
            ended = self.process.poll() is not None
            found = re.search(pattern, self.log, re.M)
            assert found or not ended, self.log
            return found

        return wait_for(seen)

    def pid(self, name):
        """Of the latest process of that name."""
        pattern = rf"^process +{name} +pid (\d+) "
        self.wait_for_line(pattern)
        return int(re.findall(pattern, self.log, re.M)[-1])

    def signal(self, name, number):
        """Returns the pid, once a process of that name has taken its place or the job has ended."""
        # Workers that start again together are announced one by one, in any order.
        wait_for(lambda: self.pid(name) in living_in_session(self.process.pid))
        pid = self.pid(name)
        os.kill(pid, number)
        wait_for(lambda: self.process.poll() is not None or self.pid(name) != pid)
        return pid

    def url(self, name):
        return self.wait_for_line(rf"^process +{name} .*(http\S+)\n")[1]

    def wait_until_training(self):
        self.wait_for_line(r"^epoch +2/")

    def wait_for_another_epoch(self):
        self.wait_for_line(rf"\A(?s:.{{{len(self.log)},}})^epoch ")

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.finish(130, within=60)

    def throttle_until(self, pattern, names, pause):
        """Lets these workers run for a millisecond after each pause, as a crowded core would."""
        pids = [self.pid(name) for name in names]

        def signal_all(number):
            for pid in pids:
                os.kill(pid, number)

        def seen_after_a_pause():
            signal_all(signal.SIGCONT)
            time.sleep(0.001)
            signal_all(signal.SIGSTOP)
            time.sleep(pause)
            return re.search(pattern, self.log)

        wait_for(seen_after_a_pause)
        signal_all(signal.SIGCONT)

    def finish(self, status, within=5):
        assert self.process.wait(within) == status, self.log
        return json.loads((self.log_path.parent / "json").read_text())

    def assert_nothing_left(self):
        # A memfd has no name, so it is gone once the processes that hold it are.
        wait_for(lambda: not living_in_session(self.process.pid), 5)
        pids = set(re.findall(r"pid (\d+)", self.log))
        wait_for(lambda: not named_shared_memory(pids, self.started), 5)

    def kill(self):
        if living_in_session(self.process.pid):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
