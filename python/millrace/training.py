"""`millrace train` and `millrace predict`, with no server."""

import json
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm.auto import tqdm

from millrace.arrays import Array, Data, array_of, require
from millrace.programs import flags_of, run_millrace
from millrace.scratch import Scratch, is_table
from millrace.spec import FLAG_NAMES

if TYPE_CHECKING:
    import pandas

# The API's names, where a flag has another.
FLAGS = {field: flag for flag, field in FLAG_NAMES.items()} | {"out_dir": "out"}


def prefixed(prefix: str, measures: dict[str, float] | None) -> dict[str, float]:
    return {f"{prefix}_{name}": value for name, value in (measures or {}).items()}


def pairs_table(pairs: Data, edges_in: object) -> dict[str, Array]:
    """Of a list of tuples, or an array of 2 x P or P x 2."""
    array = array_of(pairs)
    of_tuples = isinstance(pairs, list) and all(isinstance(each, tuple) for each in pairs)
    fitting = [
        name
        for name, size in zip(("columns", "rows"), array.shape, strict=False)
        if size == 2 and (edges_in or ("rows" if of_tuples else name)) == name
    ]
    require(
        array.ndim == 2 and len(fitting) == 1,
        f"pairs has the shape {array.shape}. It must be 2 x P or P x 2, and where both fit, "
        'edges_in must say whether the pairs are its "rows" or its "columns".',
    )
    return dict(zip(("source", "target"), array.T if "rows" in fitting else array, strict=True))


class Run:
    """The folder of a run that has ended. `result` is its result.json."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).resolve()
        self.result: dict[str, Any] = json.loads((self.folder / "result.json").read_bytes())

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        tested = self.result.get("test_measures") or {}
        figures = "".join(f", test_{key}={value:.4g}" for key, value in tested.items() if value)
        return f"Run({str(self.folder)!r}{figures})"

    @property
    def metrics(self) -> dict[str, float]:
        """The model's and the baseline's, as in valid_accuracy and test_baseline_accuracy."""
        metrics: dict[str, float] = {}
        for split in ("valid", "test"):
            metrics |= prefixed(split, self.result.get(f"{split}_measures"))
            for rule in (f"{split}_baseline", f"{split}_adamic_adar"):
                metrics |= prefixed(rule, self.result.get(rule))
        return metrics

    @property
    def history(self) -> "pandas.DataFrame":
        """A row for each epoch."""
        import pandas

        rows = []
        for line in (self.folder / "history.jsonl").read_bytes().splitlines():
            epoch = json.loads(line)
            measures = prefixed("valid", epoch.pop("valid_measures", None))
            del epoch["format_version"]
            rows.append(epoch | measures)
        return pandas.DataFrame(rows).dropna(axis="columns", how="all")

    def predict(
        self, nodes: Data = None, *, pairs: Data = None, **options: object
    ) -> "pandas.DataFrame":
        """What `millrace predict` writes. The options are its flags, as in `top_k=20`.

        `nodes` and `pairs` are your own ids: a list, an array, a data frame or a file's path.
        """
        import pandas

        require("out" not in options, "predict takes no out. Save the frame that it returns.")
        require(
            not isinstance(nodes, str) or os.path.exists(nodes),
            f"there is no file {nodes!r}. For one id, pass a list: [{nodes!r}].",
        )
        if not (pairs is None or isinstance(pairs, str | os.PathLike) or is_table(pairs)):
            pairs = pairs_table(pairs, options.pop("edges_in", None))
        with Scratch() as scratch:
            for name, ids in (("nodes", nodes), ("pairs", pairs)):
                options[name] = None if ids is None else scratch.file_of(name, ids)
            out = scratch.new_file("the predictions", ".parquet")
            words = ["predict", str(self.folder), f"--out={out}", *flags_of(options)]
            for warning in run_millrace(words, len, scratch.for_user):
                warnings.warn(warning, stacklevel=2)
            return pandas.read_parquet(out)


def train(dataset: str | os.PathLike[str], *, progress: bool = True, **options: object) -> Run:
    """Trains on this host. The options are the flags of `millrace train`, as in `epochs=20`.

    Without `out`, each call makes a new folder in millrace-runs/. An interruption stops the job,
    which saves what it has learnt.
    """
    require(not options.get("dry_run"), "dry_run makes no run. `millrace train` takes it.")
    given = {FLAGS.get(name, name): value for name, value in options.items()}
    given = {key: os.fspath(each) if isinstance(each, Run) else each for key, each in given.items()}
    words = ["train", os.path.abspath(dataset), *flags_of(given), "--json", "--json-progress"]
    result: list[str] = []
    with tqdm(desc=Path(dataset).name, unit=" batches", disable=not progress) as bar:

        def show(line: str) -> None:
            if not line.startswith('{"done_batches"'):
                result.append(line)
                return
            now = json.loads(line)
            bar.total = now["total_batches"] or None
            learns = now["epoch"] and now["loss"] is not None
            doing = f"epoch {now['epoch']}, loss {now['loss']:.3f}" if learns else "loading"
            bar.set_postfix_str(doing, refresh=False)
            bar.update(now["done_batches"] - bar.n)

        found = run_millrace(words, show)
        bar.total = bar.n  # It may have stopped early.
    for warning in found:
        warnings.warn(warning, stacklevel=2)
    return Run(json.loads("".join(result))["options"]["out"])
