"""The socket to a loader's process. loader/channel.h has the other end."""

import json
import os
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from millrace.programs import in_keywords

LENGTH = struct.Struct("=Q")
ERRORS = {"invalid": ValueError, "no room": MemoryError, "failed": RuntimeError}


class Channel:
    """Raises ConnectionError once the process has gone. Only its creator uses it, and no fork."""

    def __init__(self) -> None:
        self.socket, self.far_end = socket.socketpair()
        for end in (self.socket, self.far_end):
            end.setblocking(True)  # Whatever socket.setdefaulttimeout says.
        self._owner = os.getpid()

    @property
    def is_own(self) -> bool:
        return os.getpid() == self._owner

    def send(self, text: bytes, files: Sequence[int] = ()) -> None:
        message = LENGTH.pack(len(text)) + text
        sent = socket.send_fds(self.socket, [message], files) if files else 0
        if sent < len(message):
            self.socket.sendall(message[sent:], socket.MSG_NOSIGNAL)

    def receive(self) -> tuple[dict[str, Any], list[int]]:
        """An answer and its descriptors, or the error that came in its place."""
        start, files, _, _ = socket.recv_fds(self.socket, LENGTH.size, 1, socket.MSG_CMSG_CLOEXEC)
        if not start:
            raise ConnectionResetError
        text, (length,) = b"", LENGTH.unpack(start)
        while len(text) < length:
            more = self.socket.recv(length - len(text))
            if not more:
                raise ConnectionResetError
            text += more
        answer: dict[str, Any] = json.loads(text)
        if "error" in answer:
            raise ERRORS[answer["kind"]](in_keywords(answer["error"]))
        return answer, files

    def close(self) -> None:
        if self.is_own:
            with suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)  # A fork may hold a copy.
        self.socket.close()
        self.far_end.close()
