"""Finds Millrace's programs, and runs the `millrace` command."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

INSTALL = "Install the conda package, or build a checkout and put its build/bin on the PATH."


def find_program(name: str, advice: str = INSTALL) -> str:
    """The wheel's own, or else one on the PATH or beside this Python."""
    folders = [Path(__file__).with_name("bin"), *os.get_exec_path(), Path(sys.executable).parent]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if found is None:
        raise FileNotFoundError(
            f"this needs the program `{name}`, which is not on the PATH. {advice}"
        )
    return found


def in_keywords(message: str) -> str:
    """A program's message, with `batch_size` for --batch-size."""

    def keyword(found: re.Match[str]) -> str:
        return f"`{found[1].replace('-', '_')}`" if found[1] else found[0]

    # Commands and the user's own words are in quotes, and stay.
    return re.sub(r'`.*?`|".*?"|(?<![^\s(])--([a-z][a-z-]*)', keyword, message)


def flags_of(options: Mapping[str, object]) -> list[str]:
    def word(value: object) -> str:
        if isinstance(value, bool | np.bool_):
            return str(value).lower()
        if isinstance(value, Mapping):
            return ",".join(f"{key}={word(each)}" for key, each in value.items())
        if isinstance(value, Iterable) and not isinstance(value, str):
            return ",".join(map(word, value))
        return str(value)

    given = {name: value for name, value in options.items() if value is not None}
    return [f"--{name.replace('_', '-')}={word(value)}" for name, value in given.items()]


def run_millrace(
    words: Iterable[str | Path],
    on_line: Callable[[str], object],
    for_user: Callable[[str], str] = in_keywords,
) -> list[str]:
    """Shows `on_line` each line of stdout, and returns the warnings, as `for_user` rewrites them.

    A refusal is a ValueError. If Python is interrupted, the command stops as it does on Ctrl-C.
    """
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [find_program("millrace"), *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            errors="replace",
            start_new_session=True,
        ) as process,
    ):
        try:
            for line in process.stdout or ():
                on_line(line)
        except BaseException:
            process.send_signal(signal.SIGINT)
            process.communicate()
            raise
        status = process.wait()
        log.seek(0)
        said = for_user(log.read())
    if status != 0:
        reason = re.split(r"^error: ", said, maxsplit=1, flags=re.MULTILINE)[1:]
        kind = ValueError if status == 2 else RuntimeError
        raise kind(reason[0].strip() if reason else f"millrace ended with status {status}.\n{said}")
    return re.findall(r"^warning: (.*)", said, re.MULTILINE)
