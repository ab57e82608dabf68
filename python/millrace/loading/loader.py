"""What the loaders of nodes and of links share."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import Any, Self

from millrace.arrays import Array, Data, require
from millrace.loading import options as checks
from millrace.loading.blocks import blocks_batch
from millrace.loading.channel import Channel
from millrace.loading.epoch import Parts, receive_epoch
from millrace.loading.options import NumNeighbors, Options, Split
from millrace.loading.process import LoaderProcess
from millrace.loading.pyg import make_bidirectional, pyg_batch
from millrace.loading.schema import EdgeType, Schema
from millrace.loading.tensors import as_tensors, on_device

NO_EXAMPLES = {"table": -1, "relation": -1, "target": -1, "hides_edges": False}
NO_EXAMPLES |= {"negatives": 0, "triplets": False}


class Loader(ABC):
    """A subclass says what the examples are, and gives each batch their fields."""

    def __init__(
        self,
        data: str | os.PathLike[str],
        num_neighbors: NumNeighbors,
        split: Split | None,
        target: str | None,
        options: Options,
    ) -> None:
        if not isinstance(data, str | os.PathLike):
            raise TypeError(
                f"data is a dataset's folder, and not a {type(data).__name__}. Write one first: "
                'millrace.write_pyg("my-data", data).'
            )
        checks.check_names(options)
        require(split in checks.SPLITS, f"split is {split!r}, and must be train, valid or test")
        self.epoch = 0
        self._folder, self._options = os.path.abspath(data), options
        self._format = checks.format_of(options)
        self._check_device()
        self._arrays: dict[str, Array] = {}
        self._process: LoaderProcess | None = LoaderProcess(self._folder)
        with ExitStack() as unless_loaded:
            unless_loaded.callback(self.close)
            schema = self._schema = Schema(self._process.schema)
            self._request: dict[str, Any] = NO_EXAMPLES | {"split": checks.SPLITS[split]}
            self._request |= checks.sampling_request(options, schema)
            self._request |= checks.delivery_request(options)
            if target is not None:
                self._request["target"] = schema.target_of(target)
            self._typed = not schema.is_homogeneous or isinstance(num_neighbors, Mapping)
            self._choose_examples()
            relations = range(len(schema.relations) if self._typed else 1)
            fanouts = checks.fanouts_of(num_neighbors, schema, relations)
            self._request |= {"fanouts": fanouts, "hops": max(map(len, fanouts))}
            self._request["node_targets"] = self._node_targets()
            self._loaded = self._process.load(self._request, self._arrays)
            unless_loaded.pop_all()
        for warning in self._loaded["warnings"].splitlines():
            warnings.warn(warning, stacklevel=3)

    @abstractmethod
    def _choose_examples(self) -> None:
        """Completes the request and its arrays."""

    @abstractmethod
    def _name_examples(self, parts: Parts) -> None:
        """Moves the arrays of a batch's examples to their table or relation, under PyG's names."""

    def __len__(self) -> int:
        return int(self._loaded["batches"])

    def __iter__(self) -> Iterator[Any]:
        """The batches of `epoch`, which then goes up by one."""
        self.epoch += 1
        return self._batches(self.epoch - 1)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = checks.whole("epoch", epoch, 0, (1 << 63) - 1)

    def close(self) -> None:
        """Frees the dataset's memory. Batches stay valid, and another epoch loads it again."""
        if self._process:
            self._process.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_process": None}

    @property
    def batch_size(self) -> int:
        return int(self._request["batch_size"])

    @property
    def dataset(self) -> range:
        """As a DataLoader's: an item for each example, of all the ranks."""
        return range(self._loaded["examples"])

    @property
    def encoders(self) -> str:
        """How `x` is made of a table's columns. Keep it with a model, for later datasets."""
        return str(self._loaded["encoders"])

    @property
    def class_names(self) -> list[str]:
        """Of the examples' classes, labels or values."""
        target = self._request["target"]
        return self._schema.targets[target].classes if target >= 0 else []

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    def num_nodes(self, node_type: str | None = None) -> int:
        return self._schema.tables[self._schema.table_of(node_type)].rows

    def num_features(self, node_type: str | None = None) -> int:
        """The width of `x`."""
        return int(self._loaded["widths"][self._schema.table_of(node_type)])

    def ids(self, node_type: str | None = None) -> Array:
        """The original id of each node, to look `n_id` up in."""
        return self._schema.tables[self._schema.table_of(node_type)].ids()

    def metadata(self) -> tuple[list[str], list[EdgeType]]:
        """The batches' node types and edge types, as `to_hetero` takes them."""
        kept = zip(self._schema.edge_types, self._request["fanouts"], strict=True)
        return self._schema.node_types, [key for key, fanout in kept if fanout]

    def _check_device(self) -> None:
        device = self._options.get("device")
        if device is None or str(device) == "cpu":
            return
        require(self._format != "numpy", f"NumPy's arrays cannot be on the device {device}")
        import torch

        require(
            torch.device(device).type != "cuda" or torch.cuda.is_available(),
            f"device is {device}, and this PyTorch finds no GPU",
        )

    def _warn_of_dealing(self, name: str) -> None:
        if self._request["ranks"] > 1 and "distributed" not in self._options:
            warnings.warn(
                f"{name} is dealt to the {self._request['ranks']} ranks, so it must be the same on "
                "each. Pass distributed=True to say so, or False if each has its own share.",
                stacklevel=6,
            )

    def _node_targets(self) -> list[int]:
        """For each node type, the target that gives its `y`: the chosen one, or its only one."""
        targets, chosen = self._schema.targets, self._request["target"]
        found = []
        for table in range(len(self._schema.node_types)):
            own = [place for place, target in enumerate(targets) if target.table == table]
            own = [chosen] if chosen in own else own
            found += own if len(own) == 1 and not targets[own[0]].timed else []
        return found

    def _open_epoch(self, epoch: int, first: int) -> Channel:
        if not self._process or not self._process.is_alive:
            self.close()
            self._process = LoaderProcess(self._folder)
            if self._process.schema["identity"] != self._schema.identity:
                self.close()
                raise RuntimeError(f"{self._folder} has changed. Make a new loader for it.")
            self._process.load(self._request, self._arrays)
        return self._process.open_epoch(epoch, first)

    def _batches(self, epoch: int) -> Generator[Any, None, None]:
        """No variable here holds a batch, so that its buffer is free once the user drops it."""
        received = receive_epoch(lambda first: self._open_epoch(epoch, first), len(self))
        with closing(received):
            batches: Iterator[Parts] = map(self._named, received)
            if self._format != "numpy":
                batches = map(as_tensors, batches)
            if str(self._options.get("device")) not in ("None", "cpu"):
                batches = on_device(batches, self._options["device"])
            yield from map(self._assembled, batches)

    def _named(self, parts: Parts) -> Parts:
        self._name_examples(parts)
        time_attr = self._options.get("time_attr")
        weight_attr = self._options.get("weight_attr")
        names = {"time": time_attr, "edge_weight": weight_attr}
        if self._typed or "time" not in parts["table 0"]:
            names["edge_time"] = time_attr
        for fields in parts.values():
            for name in fields.keys() & {"num_sampled_nodes", "num_sampled_edges"}:
                fields[name] = fields[name].tolist()
            for name in fields.keys() & names.keys():
                fields.setdefault(names[name] or name, fields[name])
        return parts

    def _assembled(self, parts: Parts) -> Data:
        schema = self._schema
        keys: dict[str, object] = {f"table {t}": name for t, name in enumerate(schema.node_types)}
        keys |= {f"relation {r}": key for r, key in enumerate(schema.edge_types)}
        stores = {key: parts[part] for part, key in keys.items() if part in parts}
        if self._request["relation"] < 0:
            seeds = parts[f"table {self._request['table']}"]
            seeds["batch_size"] = len(seeds["input_id"])
        kind = checks.subgraph_type_of(self._options)
        if kind == "bidirectional":
            make_bidirectional(stores, self._turned())
        if self._format == "pyg":
            batch = pyg_batch(stores, self._typed, has_hops=kind == "directional")
        else:
            batch = blocks_batch(stores, self._typed)
        transform = self._options.get("transform")
        return transform(batch) if transform else batch

    def _turned(self) -> dict[EdgeType, EdgeType]:
        """Within one node type that is the edge type itself, as in PyG, and else its reverse."""
        keys, sampled = self._schema.edge_types, self.metadata()[1]
        turned = {
            key: key if key[0] == key[2] else keys[relation.reverse]
            for key, relation in zip(keys, self._schema.relations, strict=True)
            if key[0] == key[2] or relation.reverse >= 0
        }
        return {key: other for key, other in turned.items() if {key, other} <= set(sampled)}
