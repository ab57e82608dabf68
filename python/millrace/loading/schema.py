"""A dataset's types, relations and targets, under PyG's names."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from millrace.arrays import Array, Data, array_of, require

EdgeType: TypeAlias = tuple[str, str, str]


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    edges_of: int  # The relation whose edges are its rows, or -1.
    id_type: str
    id_file: str
    first_id: int

    def ids(self) -> Array:
        if self.id_type == "counted":
            return self.first_id + np.arange(self.rows)
        if self.id_type != "text":
            return np.fromfile(self.id_file, self.id_type)
        lines = Path(self.id_file).read_bytes().decode(errors="replace").split("\n")
        return np.array(lines[: self.rows], object)


@dataclass(frozen=True)
class Relation:
    name: str
    source: int
    target: int
    reverse: int
    weighted: bool


@dataclass(frozen=True)
class Target:
    name: str
    table: int
    timed: bool
    classes: list[str]


class Schema:
    def __init__(self, described: Mapping[str, Any]) -> None:
        self.identity: str = described["identity"]
        self.times: dict[str, Any] | None = described["times"]
        self.tables = [Table(**each) for each in described["tables"]]
        self.relations = [Relation(**each) for each in described["relations"]]
        self.targets = [Target(**each) for each in described["targets"]]
        self.node_types = [table.name for table in self.tables if table.edges_of < 0]
        self.edge_types = [self._edge_type(relation) for relation in self.relations]
        # Each relation but those that only turn an earlier one round.
        self.forward = [r for r, each in enumerate(self.relations) if not 0 <= each.reverse < r]

    def _edge_type(self, relation: Relation) -> EdgeType:
        """write_pyg puts the types around a middle name that is taken."""
        source, target = self.tables[relation.source].name, self.tables[relation.target].name
        start, end, name = f"{source}__", f"__{target}", relation.name
        is_wrapped = name.startswith(start) and name[len(start) :].endswith(end)
        return source, name[len(start) : -len(end)] if is_wrapped else name, target

    @property
    def is_homogeneous(self) -> bool:
        return len(self.node_types) == 1 and len(self.forward) == 1

    def table_of(self, name: str | None) -> int:
        if name is None and len(self.node_types) == 1:
            return 0
        require(self.node_types != [""], "the dataset has no node types. Leave the type out.")
        require(
            name in self.node_types,
            ("name a node type" if name is None else f"there is no node type {name!r}")
            + f". The dataset has {self.node_types}.",
        )
        return self.node_types.index(str(name))

    def relation_of(self, name: Data) -> int:
        """By its edge type, or by a name that only it has."""
        if name is None and len(self.forward) == 1:
            return 0
        require(self.node_types != [""], "the dataset has no edge types. Leave the type out.")
        found = [
            r
            for r, key in enumerate(self.edge_types)
            if name in (key, key[::2], key[1], "__".join(key), self.relations[r].name)
        ]
        require(
            len(found) == 1,
            ("name an edge type" if name is None else f"{name!r} is not one of the edge types")
            + f". The dataset has {self.edge_types}.",
        )
        return found[0]

    def target_of(self, name: str) -> int:
        names = [target.name for target in self.targets if target.name]
        require(name in names, f"there is no target {name!r}. The dataset has {names or 'none'}.")
        return names.index(name)

    def only_target(self, among: list[int]) -> int:
        names = [self.targets[place].name for place in among]
        require(among, "the dataset has no labels or splits for these. Leave split out.")
        require(len(among) == 1, f"the dataset has the targets {names}. Choose one with target.")
        return among[0]

    def read_times(self, name: str, value: Data, count: int) -> Array:
        """In the dataset's unit. Numbers in another would hide its past, or show its future."""
        span, times = self.times or {}, array_of(value)
        require(times.shape == (count,), f"{name} has the shape {times.shape}, and needs {count:,}")
        in_ticks = span["unit"] == "ticks"
        if times.dtype.kind in "MO" and not in_ticks:
            times = times.astype("datetime64[us]")
            require(not np.isnat(times).any(), f"{name} has a missing time")
            return times.astype("<i8")
        require(
            times.dtype.kind in "iu" or not count,
            f"{name} must be whole numbers{'' if in_ticks else ' or dates'}, not {times.dtype}",
        )
        times = times.astype("<i8")
        size, largest = max(-span["first"], span["last"]), int(np.abs(times).max(initial=0))
        is_within = np.all((span["first"] <= times) & (times <= span["last"]))
        require(
            largest < 1 << 62 and (in_ticks or is_within or size / 100 <= largest <= size * 100),
            f"{name} reaches {largest:,}, and the dataset's times run from {span['first']:,} to "
            f"{span['last']:,} {span['unit']}. Pass those, or dates as numpy.datetime64.",
        )
        return times
