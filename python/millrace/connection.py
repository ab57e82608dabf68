"""Calls to a server, which wait for it through a restart."""

import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

Result = TypeVar("Result")


class ServerError(Exception):
    """The server refused a call, or is not there. `code` is gRPC's, as in "NOT_FOUND"."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() not in ("", "0", "false", "no", "off")


@dataclass(frozen=True)
class Tls:
    """PEM files. Without `ca` the system's authorities are used. Mutual TLS needs the other two."""

    ca: str | Path | None = None
    cert: str | Path | None = None
    key: str | Path | None = None
    server_name: str | None = None

    @staticmethod
    def from_environment() -> "Tls | None":
        names = ("CA", "CERT", "KEY", "SERVER_NAME")
        values = [os.environ.get(f"MILLRACE_TLS_{name}") or None for name in names]
        return Tls(*values) if is_set("MILLRACE_TLS") or any(values) else None


def token_from_environment() -> str:
    if file := os.environ.get("MILLRACE_TOKEN_FILE"):
        return Path(file).read_text(encoding="utf-8-sig").strip()
    return os.environ.get("MILLRACE_TOKEN", "").strip()


def made_token(server: str) -> str:
    """The one that a server on this host has made for its owner, anew each time that it starts."""
    name = f"token-{os.uname().nodename}-{server.replace('localhost', '127.0.0.1')}"
    try:
        return (Path.home() / ".millrace" / name).read_text().strip()
    except (OSError, RuntimeError):
        return ""


def is_loopback(server: str) -> bool:
    return bool(re.fullmatch(r"(localhost|\[::1\]|127\.[\d.]+):\d+", server))


@dataclass(frozen=True)
class Service:
    name: str
    command: str  # That starts its server.
    greeting: tuple[str, Message, type[Any]]  # A call that does nothing, as `ask` takes it.


class Connection:
    """What is not given comes from the variables that the `millrace` command reads."""

    def __init__(
        self,
        service: Service,
        server: str,
        *,
        token: str | None,
        tls: Tls | None,
        plaintext: bool,
        patience: float,
    ) -> None:
        token = token_from_environment() if token is None else token
        tls, plaintext = tls or Tls.from_environment(), plaintext or is_set("MILLRACE_PLAINTEXT")
        if not (token.isascii() and token.isprintable()) or " " in token:
            raise ValueError("the token must be one word of printable ASCII")
        if token and tls is None and not plaintext and not is_loopback(server):
            raise ValueError(
                f"{server} is not on loopback, so without TLS the token would cross the network in "
                "clear text. Give `tls`, or on a network that you trust, `plaintext=True`."
            )
        self.service, self.server, self.token, self.patience = service, server, token, 0.0
        self.finds_token = not token and is_loopback(server)
        self.away_since: float | None = None
        options: dict[str, int | str] = {
            "grpc.enable_http_proxy": 0,
            "grpc.max_reconnect_backoff_ms": 1000,
            "grpc.max_receive_message_length": 64 << 20,
            "grpc.keepalive_time_ms": 30_000,
            "grpc.http2.max_pings_without_data": 0,
        }
        target = f"dns:///{server}"
        if tls is None:
            self.channel = grpc.insecure_channel(target, list(options.items()))
        else:
            if tls.server_name:
                options["grpc.ssl_target_name_override"] = tls.server_name
            files = [Path(f).read_bytes() if f else None for f in (tls.ca, tls.key, tls.cert)]
            credentials = grpc.ssl_channel_credentials(*files)
            self.channel = grpc.secure_channel(target, credentials, list(options.items()))
        # A server that was never there is not waited for.
        try:
            self.ask(*service.greeting, timeout=10)
        except ServerError:
            self.channel.close()
            raise
        self.patience = patience

    @property
    def metadata(self) -> list[tuple[str, str]]:
        token = made_token(self.server) if self.finds_token else self.token
        return [("authorization", f"Bearer {token}")] if token else []

    def persist(self, work: Callable[[], Result]) -> Result:
        """Calls `work` again for as long as the server is away, so it must be safe to repeat."""
        self.away_since = None
        may_look_again = self.finds_token
        while True:
            try:
                return work()
            except grpc.RpcError as error:
                code, message = error.code().name, error.details()
            # A server listens a moment before its own token is in its file.
            if code == "UNAUTHENTICATED" and may_look_again:
                may_look_again = False
                time.sleep(0.5)
                continue
            may_look_again = self.finds_token
            if code not in ("UNAVAILABLE", "CANCELLED", "DEADLINE_EXCEEDED"):
                raise ServerError(message, code)
            self.away_since = self.away_since or time.monotonic()
            if time.monotonic() - self.away_since >= self.patience:
                advice = f"Start one with `{self.service.command}`, or check the address and TLS."
                raise ServerError(f"no server answers at {self.server}. {advice}\n{message}", code)
            time.sleep(0.2)

    def persist_unless_busy(self, work: Callable[[], None]) -> bool:
        """Returns False, after a pause, if the server has as many such streams as it takes."""
        try:
            self.persist(work)
        except ServerError as error:
            if error.code != "RESOURCE_EXHAUSTED":
                raise
            time.sleep(0.5)
            return False
        return True

    def ask(
        self, method: str, request: Message, kind: type[Result], timeout: float | None = None
    ) -> Result:
        call = self.channel.unary_unary(f"/{self.service.name}/{method}", *codecs(request, kind))
        answer: Result = self.persist(lambda: call(request, timeout, self.metadata))
        return answer

    def stream(self, method: str, request: Message, kind: type[Result]) -> Iterator[Result]:
        """For use inside `persist`."""
        call = self.channel.unary_stream(f"/{self.service.name}/{method}", *codecs(request, kind))
        answers = call(request, metadata=self.metadata)
        try:
            for answer in answers:
                self.away_since = None
                yield answer
        finally:
            answers.cancel()


def codecs(request: Message, kind: type[Any]) -> tuple[Any, Any]:
    return type(request).SerializeToString, kind.FromString
