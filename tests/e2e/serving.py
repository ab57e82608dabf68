"""Runs `millrace serve` and its clients, and looks at them from outside."""

import json
import re
import subprocess
from pathlib import Path

import grpc
import harness
import pytest
from harness import millrace, wait_for
from service_api import Api, Server, state_of

QUICK = {"dataset": "graph", "fanout": [5, 5], "hidden": 32, "batch_size": 128, "epochs": 2}
ENDLESS = {"epochs": 1_000_000}


class Service(Server):
    def __init__(self, folder, *flags, token=None):
        self.root = folder / "data"
        secret = {"MILLRACE_TOKEN": token} if token else {}
        flags = ["--data-root", self.root, "--cores", 2, "--node-name", "first", *flags]
        super().__init__(harness.MILLRACE, folder, flags, harness.ENV | secret)
        self.env = harness.ENV | secret | {"MILLRACE_SERVER": self.address}
        self.api = Api(self.address, token)
        self.others = []

    def run(self, *args, **options):
        return millrace(*args, **{"env": self.env} | options)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def background(self, program, *args):
        """Another process that ends with this service. Its stderr goes to `log`."""
        log = self.log_path.with_name(f"other{len(self.others)}.log")
        with log.open("w") as out:
            command = [harness.MILLRACE.with_name(program), *map(str, args)]
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=out, env=self.env)
        process.log = log
        self.others.append(process)
        return process

    def add_node(self, name, *flags):
        cores = [] if "--cores" in flags else ["--cores", 2]
        flags = ["--coordinator", self.address, "--node-name", name, *cores, *flags]
        node = self.background("millrace-node", *flags)
        wait_for(lambda: "joined as" in node.log.read_text() or node.poll() is not None)
        assert node.poll() is None, node.log.read_text()
        return node

    def submit(self, **changes):
        return self.api.SubmitJob(spec=QUICK | changes).job.id

    def state_of(self, job_id):
        return state_of(self.api.job(job_id))

    def ending(self, job_id):
        return state_of(self.api.finish(job_id))

    def wait_until_training(self, job_id):
        def training():
            job = self.api.job(job_id)
            assert state_of(job) in ("queued", "loading", "running"), job
            return job if job.progress.steps > 0 else None

        return wait_for(training)

    def wait_until_waiting(self, job_id, pattern):
        return wait_for(lambda: re.search(pattern, self.api.job(job_id).waiting_for))

    def worker(self, job_id, role):
        def joined():
            return next((p for p in self.api.job(job_id).processes if p.role == role), None)

        return wait_for(joined).pid

    def log_of(self, job_id):
        return self.run("logs", job_id).stdout

    def model(self, job_id):
        chunks = self.api.ReadArtifact(job_id=job_id, name="model.safetensors")
        return b"".join(chunk.data for chunk in chunks)

    def close(self):
        self.api.channel.close()
        for process in self.others:
            process.kill()
            process.wait()
        self.kill()


def refusal(code, call, **fields):
    """Makes the call, and returns the message that it is refused with."""

    def attempt():
        answer = call(**fields)
        return list(answer) if isinstance(answer, grpc.Call) else answer

    with pytest.raises(grpc.RpcError) as error:
        attempt()
    assert error.value.code().name == code, error.value.details()
    return error.value.details()


def segments(pid, name):
    """The inodes of the shared segments of this name that the process has open."""
    found = set()
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        try:
            if f"memfd:millrace-{name}" in str(fd.readlink()):
                found.add(fd.stat().st_ino)
        except FileNotFoundError:
            continue
    return found


def certify(name, authority=None):
    signer = ["-CA", f"{authority}.pem", "-CAkey", f"{authority}.key"] if authority else []
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    subprocess.run(
        ["openssl", "req", "-x509", *signer, *key, *names, *files], check=True, capture_output=True
    )
    return ["--tls-cert", f"{name}.pem", "--tls-key", f"{name}.key"]
