"""A client of Millrace's job API, and a server to try it on. The tests use both too."""

import atexit
import functools
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

ROOT = Path(__file__).resolve().parents[1]
# The home of the servers that are started here, and so of the tokens that they make.
HOME = tempfile.mkdtemp(prefix="millrace-home-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
# With this, a `millrace` command finds those tokens.
CLIENT_ENV = {**os.environ, "HOME": HOME}


@functools.cache
def schema() -> Any:
    """The descriptors of the messages and services in proto/."""
    pool = descriptor_pool.DescriptorPool()
    with tempfile.NamedTemporaryFile() as out:
        flags = ["-I", str(ROOT / "proto"), "--include_imports", "-o", out.name]
        subprocess.run(["protoc", *flags, "millrace/v1/node_service.proto"], check=True)
        for file in descriptor_pb2.FileDescriptorSet.FromString(out.read()).file:
            pool.Add(file)
    return pool


def message(name: str, /, **fields: object) -> Any:
    descriptor = schema().FindMessageTypeByName(f"millrace.v1.{name}")
    return message_factory.GetMessageClass(descriptor)(**fields)


def state_of(job: Any) -> str:
    name: str = schema().FindEnumTypeByName("millrace.v1.JobState").values_by_number[job.state].name
    return name.removeprefix("JOB_STATE_").lower()


class Api:
    """Has a connection of its own. `api.GetJob(job_id=...)` makes that call.

    Without a `token` it shows the one that the server has made. With an empty one it shows none.
    """

    def __init__(
        self, address: str, token: str | None = None, options: Mapping[str, int] = {}
    ) -> None:
        options = {
            **options,
            "grpc.use_local_subchannel_pool": 1,
            "grpc.enable_http_proxy": 0,
            "grpc.initial_reconnect_backoff_ms": 100,
            "grpc.max_reconnect_backoff_ms": 200,
        }
        self.channel = grpc.insecure_channel(address, list(options.items()))
        self.token, self.port = token, address.rpartition(":")[2]

    @property
    def metadata(self) -> list[tuple[str, str]]:
        token = self.token
        if token is None:
            files = Path(HOME).glob(f".millrace/token-*:{self.port}")
            token = "".join(file.read_text().strip() for file in files)
        return [("authorization", f"Bearer {token}")] if token else []

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = schema().FindServiceByName("millrace.v1.JobService").methods_by_name[name]
        request = message_factory.GetMessageClass(method.input_type)
        response = message_factory.GetMessageClass(method.output_type)
        kind = self.channel.unary_stream if method.server_streaming else self.channel.unary_unary
        call = kind(
            f"/millrace.v1.JobService/{name}", request.SerializeToString, response.FromString
        )
        return lambda **fields: call(request(**fields), metadata=self.metadata, timeout=600)

    def job(self, job_id: str) -> Any:
        return self.GetJob(job_id=job_id).job

    def finish(self, job_id: str) -> Any:
        """The job, once it has ended."""
        *_, last = self.WatchJob(job_id=job_id)
        return last.job

    def pages(self, **fields: object) -> Iterator[Any]:
        page = self.ListJobs(**fields)
        yield page
        while page.next_page_token:
            page = self.ListJobs(page_token=page.next_page_token, **fields)
            yield page


class Server:
    """`millrace serve` on a free port, in a session of its own, with its state in `folder`."""

    def __init__(
        self, millrace: Path, folder: Path, flags: Sequence[object], env: Mapping[str, str]
    ) -> None:
        self.state, self.log_path = folder / "state", folder / "serve.log"
        command = [millrace, "serve", "--listen", "127.0.0.1:0", "--state", self.state, *flags]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stderr=log,
                env={**env, "HOME": HOME},
                start_new_session=True,
            )
        while not (ready := re.search(r"ready for jobs on \S+:(\d+)\b.*\n", self.log)):
            if self.process.poll() is not None:
                raise RuntimeError(self.log)
            time.sleep(0.01)
        self.address = f"127.0.0.1:{ready[1]}"

    @property
    def log(self) -> str:
        return self.log_path.read_text()

    def pid(self, role: str) -> int:
        """Of the coordinator or the node."""
        own = self.process.pid
        children = Path(f"/proc/{own}/task/{own}/children").read_text().split()
        return next(int(pid) for pid in children if role in Path(f"/proc/{pid}/exe").resolve().name)

    def kill(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
