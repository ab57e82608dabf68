"""`millrace serve-model` on free ports, and a client of its HTTP API. The tests use it too."""

import http.client
import json
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

TOKEN = "a-token-for-this-server-alone"


class ModelServer:
    def __init__(
        self, millrace: Path, log: Path, flags: Sequence[object], env: Mapping[str, str]
    ) -> None:
        self.log_path = log
        command = [millrace, "serve-model", "--listen=127.0.0.1:0", "--http=127.0.0.1:0", *flags]
        with log.open("w") as file:
            self.process = subprocess.Popen(
                [str(word) for word in command], stderr=file, env={"MILLRACE_TOKEN": TOKEN, **env}
            )
        pattern = r"ready to score on (\S+) and over HTTP on (\S+), with metrics on (\S+)\n"
        while not (ready := re.search(pattern, self.log)):
            if self.process.poll() is not None:
                raise RuntimeError(self.log)
            time.sleep(0.01)
        self.address, self.http, metrics = ready.groups()
        self.metrics = f"http://{metrics}/metrics"

    @property
    def log(self) -> str:
        return self.log_path.read_text()

    def call(self, path: str, body: object = None, token: str = TOKEN) -> tuple[int, Any]:
        """Posts the body, if there is one. Returns the status and the answer."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection = http.client.HTTPConnection(self.http, timeout=600)
        try:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            connection.request("GET" if data is None else "POST", path, data, headers)
            answer = connection.getresponse()
            return answer.status, json.loads(answer.read())
        finally:
            connection.close()

    def score(self, **request: object) -> Any:  # noqa: ANN401
        status, answer = self.call("/v1/score", request)
        if status != 200:
            raise RuntimeError(f"{status}: {answer}")
        return answer["results"]

    def close(self) -> int:
        self.process.terminate()
        return self.process.wait(30)
