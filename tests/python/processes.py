"""Looks at the processes and the shared memory of loaders."""

import contextlib
import os
import time
from pathlib import Path


def running():
    """The name and the parent of each process that is not a zombie."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            start, rest = path.read_text().rsplit(") ", 1)
            if rest[0] != "Z":
                found[int(path.parent.name)] = start.split("(", 1)[1], int(rest.split()[1])
    return found


def descendants(name="millrace", of=None):
    """Those whose names start so."""
    all, family = running(), {of or os.getpid()}
    while more := {pid for pid, (_, parent) in all.items() if parent in family} - family:
        family |= more
    return sorted(pid for pid in family & all.keys() if all[pid][0].startswith(name))


def segments(pid, kind):
    """The inodes of those that it has open."""
    files = Path(f"/proc/{pid}/fd").iterdir()
    return {
        each.stat().st_ino for each in files if f"memfd:millrace-{kind}" in str(each.readlink())
    }


def eventually(holds):
    deadline = time.monotonic() + 20
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)
