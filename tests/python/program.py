"""Runs the `millrace` command of this checkout's build."""

import subprocess
from pathlib import Path

PROGRAM = Path(__file__).resolve().parents[2] / "build" / "bin" / "millrace"


def run(*words):
    done = subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, env={})
    assert done.returncode == 0, done.stderr
    return done.stdout
