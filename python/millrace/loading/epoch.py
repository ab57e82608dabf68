"""Receives an epoch's batches as arrays, through buffers of shared memory."""

import math
import mmap
import os
import weakref
from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from typing import Any, TypeAlias

import numpy as np

from millrace.loading.channel import Channel

# A batch's arrays, by part and name, as loader/batch_arrays.h lists them.
Parts: TypeAlias = dict[str, dict[str, Any]]

# One is in use while the next is filled.
FIRST_BUFFERS = 2
# A user who keeps more batches gets copies.
MOST_LENT = 3
# Features from this size on stay in their buffer. All else is copied, so keeping it holds no more.
LEAST_LENT_BYTES = 1 << 20
MOST_RESTARTS = 3


class Buffers:
    """A buffer is filled again only once no array or tensor refers to it."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._memory: dict[int, mmap.mmap] = {}
        self._lent: set[int] = set()
        self._count = FIRST_BUFFERS
        for number in range(FIRST_BUFFERS):
            self._offer(number)

    def _offer(self, number: int) -> None:
        self._lent.discard(number)
        if self._channel.is_own:
            with suppress(OSError):
                self._channel.send(b"%d" % number)

    def take(self) -> Parts:
        if len(self._lent) == self._count:
            self._offer(self._count)
            self._count += 1
        answer, files = self._channel.receive()
        number = answer["buffer"]
        for file in files:
            try:
                self._memory[number] = mmap.mmap(file, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE)
            finally:
                os.close(file)
        lends = len(self._lent) < MOST_LENT
        self._lent.add(number)
        whole = np.frombuffer(self._memory[number], np.uint8)
        weakref.finalize(whole, self._offer, number).atexit = False  # type: ignore[misc]
        parts: Parts = defaultdict(dict)
        for part, name, dtype, shape, offset in answer["arrays"]:
            end = offset + math.prod(shape) * np.dtype(dtype).itemsize
            array = whole[offset:end].view(dtype).reshape(shape)
            stays = lends and name in ("x", "edge_attr") and array.nbytes >= LEAST_LENT_BYTES
            parts[part][name] = array if stays else array.copy()
        return parts

    def close(self) -> None:
        self._channel.close()
        self._memory.clear()


def receive_epoch(open_at: Callable[[int], Channel], batches: int) -> Generator[Parts, None, None]:
    """If the process that gathers them is killed, another goes on from the same batch."""
    done = restarts = 0
    while done < batches:
        with closing(Buffers(open_at(done))) as buffers:
            try:
                while done < batches:
                    yield buffers.take()
                    done, restarts = done + 1, 0
            except ConnectionError:
                restarts += 1
        if restarts > MOST_RESTARTS:
            raise RuntimeError(
                f"the loader's process died {restarts} times over batch {done}. The host may be "
                "out of memory, or a mapped file of the dataset may have been cut short."
            )
