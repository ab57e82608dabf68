"""Reads the edge types of a PyG `HeteroData`, names them, and pairs each with its reverse."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations, permutations

import numpy as np

from millrace.arrays import Array, Data, array_of, check_ids, errors_in, require
from millrace.parts import check_edges, check_weights
from millrace.splits import MASKS

# The columns that a relation and its reverse hold once, in their table of edges.
SHARED = ("edge_attr", "labels")


@dataclass(frozen=True)
class Relation:
    name: str
    key: tuple[str, str, str]  # PyG's: the source type, a middle name and the target type.
    edges: Array
    weights: Array | None
    columns: dict[str, Array]  # Those of SHARED and of the splits' masks that it has.

    @property
    def source(self) -> str:
        return self.key[0]

    @property
    def target(self) -> str:
        return self.key[2]


@dataclass(frozen=True)
class Pair:
    """A relation and its reverse. The table of edges has the forward one's columns and order."""

    forward: Relation
    reverse: Relation | None  # None if the forward one is its own. It has the same order of edges.
    rows: Array  # Each edge's row in the table.


def place_of(key: str | tuple[str, ...]) -> str:
    return f"data[{key!r}]" if isinstance(key, str) else f"data[{', '.join(map(repr, key))}]"


def read_relations(
    stores: Mapping[tuple[str, str, str], Data], counts: Mapping[str, int]
) -> list[Relation]:
    uses = Counter([*counts, *(middle for _, middle, _ in stores)])
    relations = []
    for key, store in stores.items():
        with errors_in(place_of(key)):
            name = key[1] if uses[key[1]] == 1 else "__".join(key)
            edges = read_edges(key, store, counts)
            weights = store.get("edge_weight")
            weights = None if weights is None else check_weights(array_of(weights), edges)
            relations.append(Relation(name, key, edges, weights, read_columns(key, store, edges)))
    return relations


def read_edges(key: tuple[str, str, str], store: Data, counts: Mapping[str, int]) -> Array:
    require("edge_index" in store, "there is no edge_index. Set one, or delete the edge type.")
    check_edges(edges := array_of(store["edge_index"]))
    ends = []
    for side, kind in enumerate(key[::2]):
        require(kind in counts, f"{kind!r} is no node type. Set {place_of(kind)}.x or .num_nodes.")
        ends.append(check_ids(f"edge_index[{side}], of {kind!r},", edges[side], counts[kind]))
    return np.stack(ends)


def read_columns(key: tuple[str, str, str], store: Data, edges: Array) -> dict[str, Array]:
    count = edges.shape[1]
    attributes = {"edge_attr": "edge_attr", "labels": "y"}
    if "y" not in store and "edge_label" in store:
        are_own = np.array_equal(array_of(store.get("edge_label_index", edges)), edges)
        if are_own and array_of(store["edge_label"]).shape[:1] == (count,):
            attributes["labels"] = "edge_label"
        else:
            message = f"{place_of(key)}.edge_label is not for the edges of edge_index"
            warnings.warn(f"{message}, and is left out", stacklevel=5)
    if attributes["labels"] in store:
        attributes |= MASKS
    columns = {}
    for name, attribute in attributes.items():
        if attribute in store:
            values = array_of(store[attribute])
            require(
                values.shape[:1] == (count,), f"{attribute} is {values.shape}, for {count:,} edges"
            )
            columns[name] = values[:, None] if name in SHARED and values.ndim == 1 else values
    return columns if count else {}


def pair_relations(relations: list[Relation]) -> list[Pair]:
    """In the order of the forward relations. One that has no reverse among them is given one."""
    # Where several relations have the same edges, the names that ToUndirected gives decide.
    candidates = [(a, b) for a, b in permutations(relations, 2) if b.key == reverse_key(a)]
    candidates += [(a, a) for a in relations]
    candidates += combinations(relations, 2)
    pairs, taken = {}, set[tuple[str, str, str]]()
    for a, b in candidates:
        if not taken & {a.key, b.key} and are_reverses(a, b):
            taken |= {a.key, b.key}
            a, b = sorted((a, b), key=lambda each: "labels" not in each.columns)
            pairs[a.key] = Pair(a, None, rows_of(a)) if a is b else join(a, b)
    for a in relations:
        if a.key not in taken:
            reverse = Relation(f"rev_{a.name}", reverse_key(a), a.edges[::-1], a.weights, {})
            require(
                reverse.key not in (b.key for b in relations),
                f"{place_of(reverse.key)} is named as the reverse of {place_of(a.key)}, and has "
                "other edges. Delete it to have the reverse made, or rename it.",
            )
            pairs[a.key] = Pair(a, reverse, rows_of(a))
    return [pairs[a.key] for a in relations if a.key in pairs]


def reverse_key(relation: Relation) -> tuple[str, str, str]:
    return relation.target, f"rev_{relation.key[1]}", relation.source


def are_reverses(a: Relation, b: Relation) -> bool:
    def numbers(edges: Array) -> Array:
        sources, targets = edges.astype(np.uint64)
        return np.sort(sources << np.uint64(32) | targets)

    is_possible = (a.source, a.target, a.edges.shape) == (b.target, b.source, b.edges.shape)
    return is_possible and np.array_equal(numbers(a.edges), numbers(b.edges[::-1]))


def match_edges(a: Relation, b: Relation) -> tuple[Array, Array]:
    """For each edge of `a`, its reverse in `b`, and whether the columns that both have agree."""
    count = a.edges.shape[1]
    codes = np.zeros(2 * count, int)
    for name in SHARED:
        if name in a.columns and name in b.columns:
            if a.columns[name].shape != b.columns[name].shape:
                return np.arange(count), np.zeros(count, bool)
            both = np.concatenate([a.columns[name], b.columns[name]])
            codes = number_rows(np.stack([codes, number_rows(both)], axis=1))
    # Sorting by the values too lines up parallel edges.
    places = np.empty(count, int)
    places[np.lexsort((codes[:count], *a.edges))] = np.lexsort((codes[count:], *b.edges[::-1]))
    return places, codes[:count] == codes[count:][places]


def number_rows(values: Array) -> Array:
    """Rows with the same bytes get the same number, so NaN equals NaN."""
    values = values.astype(str) if values.dtype == object else values
    flat = np.ascontiguousarray(values.reshape(len(values), -1))
    return np.unique(flat.view(f"V{flat[0].nbytes}").ravel(), return_inverse=True)[1]


def join(forward: Relation, reverse: Relation) -> Pair:
    """Each takes the weights and the columns that only the other has."""
    places, agree = match_edges(forward, reverse)
    require(
        agree.all(),
        f"{place_of(reverse.key)} is the reverse of {place_of(forward.key)}, and has another "
        "edge_attr or other labels. The two hold these once: put all of them on one of the two.",
    )
    theirs = None if reverse.weights is None else reverse.weights[places]
    ours = theirs if forward.weights is None else forward.weights
    columns = {name: values[places] for name, values in reverse.columns.items()} | forward.columns
    forward = replace(forward, weights=ours, columns=columns)
    weights = ours if theirs is None else theirs
    reverse = replace(reverse, edges=forward.edges[::-1], weights=weights, columns={})
    return Pair(forward, reverse, rows_of(forward))


def rows_of(relation: Relation) -> Array:
    """An undirected edge is stored both ways. Where the two agree, both take the first's row."""
    rows = np.arange(relation.edges.shape[1])
    if not relation.columns or not are_reverses(relation, relation):
        return rows
    places, agree = match_edges(relation, relation)
    return np.where(agree, np.minimum(rows, places), rows)
