"""Finds Millrace's processes, and sends them signals whose arrival is checked."""

import os
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

ROLES = {
    "millrace-sample": "sampler",
    "millrace-traine": "trainer",
    "millrace-node": "node",
    "millrace-coordi": "coordinator",
}


def until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


@dataclass(frozen=True)
class Process:
    pid: int
    role: str
    state: str
    session: int
    started: str

    @staticmethod
    def of(pid: int) -> "Process | None":
        """None unless it is one of the four services, and alive."""
        try:
            head, tail = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)
        except OSError:
            return None
        fields, role = tail.split(), ROLES.get(head.split("(", 1)[1])
        alive = role and fields[0] not in "ZX"
        return Process(pid, str(role), fields[0], int(fields[3]), fields[19]) if alive else None


def living(sessions: set[int]) -> list[Process]:
    found = (Process.of(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return [each for each in found if each and each.session in sessions]


class Victim:
    def __init__(self, process: Process) -> None:
        self.process = process

    def state(self) -> str | None:
        """None once it has ended, whoever has its pid by then."""
        now = Process.of(self.process.pid)
        return now.state if now and now.started == self.process.started else None

    def ends_within(self, seconds: float) -> bool:
        return until(lambda: self.state() is None, seconds)

    def send(self, number: int) -> bool:
        """Whether it was alive to get the signal."""
        with suppress(ProcessLookupError):
            if self.state():
                os.kill(self.process.pid, number)
                return True
        return False

    def kill(self) -> bool:
        """Whether it was alive before, and is dead now."""
        return self.send(signal.SIGKILL) and self.ends_within(10)

    def stop(self) -> bool:
        """Whether it was then seen to be stopped."""
        self.send(signal.SIGSTOP)
        return until(lambda: self.state() in ("T", None), 10) and self.state() == "T"


def named_shared_memory(pids: set[str], since: float) -> list[str]:
    """The System V segments that these processes made, and /dev/shm's files with their pids.

    What is older than the time `since` belongs to an earlier process that had the same pid.
    """
    since -= 1  # The kernel's times are rounded down.
    rows = [row.split() for row in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]]
    found = [f"segment {row[1]}" for row in rows if row[4] in pids and int(row[13]) >= since]
    for path in Path("/dev/shm").iterdir():
        with suppress(FileNotFoundError):
            if pids & set(re.findall(r"\d+", path.name)) and path.stat().st_ctime >= since:
                found.append(path.name)
    return found
