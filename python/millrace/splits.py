"""Reads the nodes to train, validate and test on, or draws them as `dataset import` does."""

import warnings
from collections.abc import Mapping
from itertools import combinations

import numpy as np

from millrace.arrays import Array, Data, array_of, check_ids, require
from millrace.hashes import split_draws

SIDES = ("train", "valid", "test")
MASKS = {"train": "train_mask", "valid": "val_mask", "test": "test_mask"}  # As PyG names them.
BOUNDS = (0, 0.6, 0.8, 1)


def read_splits(given: Mapping[str, Data], classes: Array, seed: int) -> dict[str, Array]:
    """`classes` has -1 for each unlabelled node."""
    if all(split is None for split in given.values()):
        return draw_splits(classes, seed)
    splits = {}
    for name in SIDES:
        ids = split_array(name, array_of([] if given[name] is None else given[name]), len(classes))
        if left_out := np.count_nonzero(classes[ids] < 0):
            warnings.warn(f"{name} has {left_out:,} unlabelled nodes, left out", stacklevel=3)
        splits[name] = ids[classes[ids] >= 0]
    for first, second in combinations(SIDES, 2):
        if len(shared := np.intersect1d(splits[first], splits[second], assume_unique=True)):
            raise ValueError(
                f"{second} shares {len(shared):,} of its nodes with {first}, such as {shared[0]}, "
                "so its figures would read too high. Keep each node in one split."
            )
    return splits


def split_array(name: str, given: Array, nodes: int) -> Array:
    require(given.ndim == 1, f"{name} is {given.shape}. Of several splits, pass one: {name}[:, 0]")
    if given.dtype == bool or (len(given) == nodes > 2 and np.isin(given, (0, 1)).all()):
        require(len(given) == nodes, f"the mask {name} has {len(given):,} of {nodes:,} entries")
        given = np.flatnonzero(given)
    return np.unique(check_ids(name, given, nodes))


def draw_splits(classes: Array, seed: int) -> dict[str, Array]:
    """A node's side depends on its own id and the seed, so it stays when others are added."""
    ids = np.flatnonzero(classes >= 0)
    draws = split_draws(ids, seed)
    sides = np.searchsorted(BOUNDS, draws, "right") - 1
    for groups in (classes[ids], np.zeros_like(ids)):
        for side in range(len(SIDES)):
            repair(sides, side, groups, draws)
    return {name: ids[sides == side] for side, name in enumerate(SIDES)}


def repair(sides: Array, side: int, groups: Array, draws: Array) -> None:
    """Gives `side` the nearest node of each group that it lacks, from a side that can spare it."""
    sizes = np.bincount(3 * groups + sides, minlength=3 * groups.max(initial=0) + 3).reshape(-1, 3)
    is_scarce = (sizes[:, 0] == 0) & (sizes.max(axis=1) < 2)  # Training may take a side's last.
    can_spare = sizes > np.where(is_scarce, 0, 1)[:, None]
    nodes = np.flatnonzero((sizes[groups, side] == 0) & can_spare[groups, sides])
    distances = np.maximum(BOUNDS[side] - draws[nodes], draws[nodes] - BOUNDS[side + 1])
    nodes = nodes[distances.argsort(kind="stable")]
    sides[nodes[np.unique(groups[nodes], return_index=True)[1]]] = side
