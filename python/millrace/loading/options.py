"""The options that both loaders take, and their checks."""

import difflib
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from numbers import Integral
from typing import Any, Literal, TypeAlias, TypedDict

from millrace.arrays import Data, require
from millrace.loading.schema import EdgeType, Schema

NumNeighbors: TypeAlias = Sequence[int] | Mapping[EdgeType, Sequence[int]]
Split: TypeAlias = Literal["train", "valid", "val", "test"]
SPLITS = {None: -1, "train": 0, "valid": 1, "val": 1, "test": 2}


class Options(TypedDict, total=False):
    """docs/loaders.md says what each does."""

    # PyG's, and DataLoader's.
    batch_size: int
    shuffle: bool
    drop_last: bool
    replace: bool
    subgraph_type: Literal["directional", "bidirectional", "induced"]
    directed: bool
    disjoint: bool
    temporal_strategy: Literal["uniform", "last"]
    time_attr: str | None
    weight_attr: str | None
    transform: Callable[[Any], Any] | None
    num_workers: int
    # These tune how PyG loads, and change nothing here.
    is_sorted: bool
    filter_per_worker: bool | None
    persistent_workers: bool
    prefetch_factor: int | None
    pin_memory: bool
    # Millrace's.
    seed: int
    format: Literal["pyg", "torch", "numpy"]
    device: Data
    distributed: bool
    samplers: int
    queue_slots: int
    threads: int
    stall_seconds: float
    feature_store: Literal["auto", "memory", "mapped"]
    feature_dtype: Literal["f32", "f16", "int8"] | None
    batch_dtype: Literal["f32", "f16"]
    no_scaling: bool
    encoders: str
    ignore_times: bool


def check_names(options: Mapping[str, object]) -> None:
    for name in options.keys() - Options.__annotations__.keys():
        near = difflib.get_close_matches(name, Options.__annotations__, n=1, cutoff=0.8)
        hint = f"Did you mean {near[0]}?" if near else "docs/loaders.md lists what it takes."
        raise TypeError(f"the loader takes no {name}. {hint}")


def whole(name: str, value: Data, least: int, most: int) -> int:
    number = value.item() if hasattr(value, "item") else value
    require(
        isinstance(number, Integral) and least <= int(number) <= most,
        f"{name} is {value!r}, and must be a whole number from {least:,} to {most:,}",
    )
    return int(number)


def choice(options: Mapping[str, Any], name: str, *choices: str) -> str:
    """The first is the default. PyG's enums stand for their values."""
    given = options.get(name) or choices[0]
    value: str = getattr(given, "value", given)
    require(
        value in choices, f"{name} is {given!r}, and must be one of {list(filter(None, choices))}"
    )
    return value


def format_of(options: Options) -> str:
    usual = "pyg" if find_spec("torch_geometric") else "torch" if find_spec("torch") else "numpy"
    return choice(options, "format", *dict.fromkeys([usual, "pyg", "torch", "numpy"]))


def subgraph_type_of(options: Options) -> str:
    kind = choice(options, "subgraph_type", "directional", "bidirectional", "induced")
    return kind if options.get("directed", True) else "induced"


def rank_and_size(options: Options) -> tuple[int, int]:
    """By torch.distributed once it has started, and before that by torchrun's variables."""
    if not options.get("distributed", True):
        return 0, 1
    group = sys.modules.get("torch.distributed")
    if group and group.is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    if "RANK" not in os.environ:
        return 0, 1
    size = whole("WORLD_SIZE", int(os.environ.get("WORLD_SIZE", "1")), 1, 1 << 20)
    return whole("RANK", int(os.environ["RANK"]), 0, size - 1), size


def fanouts_of(given: NumNeighbors, schema: Schema, relations: Sequence[int]) -> list[list[int]]:
    """For each of the schema's relations. One that is left out has none."""

    def numbers(fanout: Data) -> list[int]:
        require(
            hasattr(fanout, "__len__") and 1 <= len(fanout) <= 16,
            "num_neighbors needs a number for each of 1 to 16 hops, as in [15, 10]",
        )
        return [whole("a number of neighbours", each, -1, 100_000) for each in fanout]

    require(isinstance(given, Iterable), "num_neighbors is a list, or a dict of lists by edge type")
    if isinstance(given, Mapping):
        by_relation = {schema.relation_of(key): numbers(each) for key, each in given.items()}
    else:
        by_relation = dict.fromkeys(relations, numbers(given))
    require(
        len({len(fanout) for fanout in by_relation.values()}) == 1,
        "num_neighbors needs the same number of hops for each edge type",
    )
    return [by_relation.get(r, []) for r in range(len(schema.relations))]


def sampling_request(options: Options, schema: Schema) -> dict[str, Any]:
    timed = schema.times is not None and not options.get("ignore_times")
    weighted = options.get("weight_attr") is not None
    disjoint = timed or bool(options.get("disjoint"))
    require(
        timed or options.get("time_attr") is None,
        "time_attr needs times, and the dataset has none or ignore_times is set. Import it with a "
        "time column.",
    )
    require(
        not weighted or any(relation.weighted for relation in schema.relations),
        "weight_attr needs edge weights of 0 or more, and the dataset has none",
    )
    require(
        not (weighted and timed),
        "weight_attr cannot keep a seed from later edges. Leave it out, or pass ignore_times=True.",
    )
    require(
        subgraph_type_of(options) != "induced" or not disjoint,
        "an induced subgraph cannot be disjoint, nor have times",
    )
    return {
        "replace": bool(options.get("replace")),
        "weighted": weighted,
        "disjoint": disjoint,
        "induced": subgraph_type_of(options) == "induced",
        "timed": timed,
        "recent": choice(options, "temporal_strategy", "uniform", "last") == "last" and timed,
        "sees_own_time": options.get("time_attr") is not None,
    }


def delivery_request(options: Options) -> dict[str, Any]:
    blocks = format_of(options) != "pyg"
    require(
        not blocks or subgraph_type_of(options) == "directional",
        'blocks are directional. Another subgraph_type needs format="pyg".',
    )
    rank, ranks = rank_and_size(options)
    samplers = whole("samplers", options.get("samplers", options.get("num_workers") or 1), 1, 256)
    cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    require(options.get("stall_seconds", 1) > 0, "stall_seconds must be above 0")
    require(isinstance(options.get("encoders", ""), str), "encoders is another loader's encoders")
    return {
        "batch_size": whole("batch_size", options.get("batch_size", 1), 1, 100_000_000),
        "shuffle": bool(options.get("shuffle")),
        "drop_last": bool(options.get("drop_last")),
        "seed": whole("seed", options.get("seed", 0), 0, (1 << 64) - 1),
        "rank": rank,
        "ranks": ranks,
        "feature_store": choice(options, "feature_store", "auto", "memory", "mapped"),
        "feature_dtype": choice(options, "feature_dtype", "", "f32", "f16", "int8"),
        "batch_dtype": choice(options, "batch_dtype", "f32", "f16"),
        "no_scaling": bool(options.get("no_scaling")),
        "encoders": options.get("encoders", ""),
        "blocks": blocks,
        "samplers": samplers,
        "queue_slots": whole("queue_slots", options.get("queue_slots", samplers + 1), 1, 4096),
        "threads": whole("threads", options.get("threads", max(1, min(4, cores))), 1, 16),
        "stall_seconds": float(options.get("stall_seconds", 300)),
    }
