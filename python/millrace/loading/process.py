"""The `millrace-loader` process that holds a dataset. loader/main.cpp has what it answers."""

import json
import os
import subprocess
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib import metadata
from typing import Any

from millrace.arrays import Array
from millrace.loading.channel import Channel
from millrace.programs import INSTALL, find_program


def stop(channel: Channel, process: "subprocess.Popen[bytes]") -> None:
    channel.close()
    if not channel.is_own:
        process.returncode = 0  # It is no child of this fork.
        return
    with suppress(subprocess.TimeoutExpired):
        process.wait(1)
    process.kill()
    process.wait()


class LoaderProcess:
    """It ends when this is closed or collected, and when Python ends in any way."""

    def __init__(self, folder: str) -> None:
        program = find_program(
            "millrace-loader", f"{INSTALL} The wheel of `./dev wheel` has it too."
        )
        self._channel = Channel()
        with self._channel.far_end as far_end:
            # In a session of its own, Ctrl-C does not reach it.
            self._process = subprocess.Popen(
                [program], stdin=far_end.fileno(), start_new_session=True
            )
        self.close = weakref.finalize(self, stop, self._channel, self._process)
        self.schema = self._ask(os.fsencode(folder))
        if self.schema["version"] != metadata.version("millrace"):
            self.close()
            raise RuntimeError(
                f"{program} is of release {self.schema['version']}, and the Python package of "
                f"{metadata.version('millrace')}. Install the same release of both."
            )

    @property
    def is_alive(self) -> bool:
        return self.close.alive and self._channel.is_own and self._process.poll() is None

    def load(self, request: Mapping[str, object], arrays: Mapping[str, Array]) -> dict[str, Any]:
        with ExitStack() as stack:
            files = [stack.enter_context(tempfile.TemporaryFile()) for _ in arrays]
            for array, file in zip(arrays.values(), files, strict=True):
                array.tofile(file)
                file.flush()
            text = json.dumps({**request, "files": list(arrays)})
            return self._ask(text.encode(), [file.fileno() for file in files])

    def open_epoch(self, epoch: int, first: int) -> Channel:
        channel = Channel()
        with channel.far_end as far_end, suppress(ConnectionError):  # Reading it will tell.
            order = json.dumps({"epoch": epoch, "first": first})
            self._channel.send(order.encode(), [far_end.fileno()])
        return channel

    def _ask(self, text: bytes, files: Sequence[int] = ()) -> dict[str, Any]:
        try:
            self._channel.send(text, files)
            return self._channel.receive()[0]
        except ConnectionError:
            self.close()
            raise RuntimeError(
                f"millrace-loader ended with status {self._process.returncode} while it loaded. If "
                'the host ran out of memory, pass feature_store="mapped".'
            ) from None
        except BaseException:
            self._process.kill()
            self.close()
            raise
