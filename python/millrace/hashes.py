"""The hashes of the dataset format, for many values at once."""

from collections.abc import Sequence

import numpy as np

from millrace.arrays import Array


def fnv1a(texts: Sequence[bytes]) -> Array:
    """The 64-bit FNV-1a hash of each."""
    letters = np.frombuffer(b"".join(texts), np.uint8)
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    starts = lengths.cumsum() - lengths
    hashes = np.full(len(texts), 0xCBF29CE484222325, np.uint64)
    rows = np.arange(len(texts))
    for place in range(lengths.max(initial=0)):
        rows = rows[lengths[rows] > place]
        hashes[rows] = (hashes[rows] ^ letters[starts[rows] + place]) * np.uint64(0x100000001B3)
    return hashes


def category_codes(values: Sequence[str]) -> Array:
    """What columns.bin holds for each. Spaces around it and the case of A to Z do not count."""
    keys = [value.encode().strip().lower() for value in values]
    return np.asarray(fnv1a(keys) >> np.uint64(11), float)


def split_draws(ids: Array, seed: int) -> Array:
    """A number in [0, 1) for each id, by SplitMix64."""
    z = fnv1a(ids.astype("S").tolist()) + np.uint64(0x9E3779B97F4A7C15 * (int(seed) + 1) % 2**64)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2**53)
