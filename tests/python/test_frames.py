"""A data frame gives the dataset that import makes of the same table."""

import datetime
import decimal
import json
from pathlib import Path

import millrace
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
from program import run

NODES = 400
RING = np.stack([np.arange(NODES), np.arange(1, NODES + 1) % NODES])


def raw_table(seed=0):
    random = np.random.default_rng(seed)
    seconds = pd.Series(random.integers(1_600_000_000, 1_700_000_000, NODES))
    moments = pd.to_datetime(seconds, unit="s")
    table = pd.DataFrame(
        {
            "amount": np.exp(5 * random.normal(size=NODES)),
            "unix": seconds,
            "visits": pd.array(random.integers(9, size=NODES), "Int64"),
            "verified": pd.array(random.random(NODES) < 0.5, "boolean"),
            "plan": random.choice(["free", "Free ", "pro", "None", "Köln"], NODES),
            "tier": pd.Categorical(random.choice(["gold", "silver"], NODES)),
            "zip": random.choice(["02139", "10001", "94110"], NODES),
            "rooms": random.choice(["1", "2", "2.0", "1e1", "3+"], NODES),
            "born": moments.dt.date,
            "seen": moments,
            "paid": moments.dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
            "price": [decimal.Decimal(int(cents)) / 100 for cents in seconds % 1000],
            "empty": None,
            "embedding": random.integers(8, size=(NODES, 3)).tolist(),
        }
    )
    return table.mask(random.random(table.shape) < 0.05).assign(active=seconds % 2 == 0)


def imported(table, *flags, form="csv"):
    pd.DataFrame(RING.T, columns=["source", "target"]).to_csv("edges.csv", index=False)
    getattr(table.rename_axis("id").reset_index(), f"to_{form}")("nodes", index=False)
    run("dataset", "import", "edges.csv", "theirs", "--features", "nodes", "--undirected", *flags)
    return Path("theirs")


def written(features, labels=None, folder="ours", **options):
    return millrace.write_dataset(folder, RING, features, labels, undirected=True, **options)


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def assert_same(ours, theirs):
    expected = manifest(theirs)
    for key in ("fingerprint", "columns", "arrays"):
        expected.pop(key, None)
    assert manifest(ours) == expected
    assert {path.name for path in ours.iterdir()} == {path.name for path in theirs.iterdir()}
    assert (ours / "meta.txt").read_text() == (theirs / "meta.txt").read_text()
    for file in ours.glob("*.bin"):
        dtype = {"columns": "f8", "feat": "f4", "targets": "f4"}.get(file.stem, "u4")
        values = [np.fromfile(folder / file.name, dtype) for folder in (ours, theirs)]
        np.testing.assert_array_equal(*values, file.name)
    run("dataset", "check", ours)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_raw_columns_are_stored_as_import_stores_them(form):
    table = raw_table().assign(note=[f"note {row}" for row in range(NODES)])
    labels = pd.Series(["legit", "fraud", "legit", None] * (NODES // 4))
    with pytest.warns(UserWarning, match="no model learns from 'note'"):
        ours = written(table, labels, seed=7)
    assert_same(ours, imported(table.assign(label=labels), "--seed=7", form=form))
    kinds = {entry["name"]: entry.get("kind") for entry in manifest(ours)["features"]}
    wanted = {"unix": "number", "verified": "boolean", "zip": "category", "paid": "date"}
    assert kinds.items() >= (wanted | {"note": "text", "embedding": None}).items()


@pytest.mark.parametrize(
    "convert",
    [
        pa.Table.from_pandas,
        lambda table: polars.from_arrow(pa.Table.from_pandas(table)),
        lambda table: pa.Table.from_pandas(table).to_pandas(types_mapper=pd.ArrowDtype),
        lambda table: table.convert_dtypes(),
        lambda table: table.astype(object),
        lambda table: table.to_dict("list"),
        lambda table: table.astype({"born": str, "seen": str, "paid": str, "amount": str}),
    ],
    ids=["arrow", "polars", "pandas on arrow", "nullable", "objects", "lists", "strings"],
)
def test_every_kind_of_frame_gives_the_same_dataset(convert):
    assert_same(written(convert(raw_table())), written(raw_table(), folder="plain"))


@pytest.mark.parametrize(
    ("column", "version"),
    [
        (np.linspace(0, 1, NODES), 1),
        (np.arange(NODES) % 3 == 0, 1),
        (np.arange(NODES) + 1_700_000_000, 2),
        (np.linspace(1000, 1000.01, NODES), 2),
        (np.append(np.nan, np.ones(NODES - 1)), 2),
    ],
    ids=["decimals", "booleans", "unix times", "small spread", "missing"],
)
def test_the_format_is_the_first_wherever_that_holds_the_numbers(column, version):
    table = pd.DataFrame({"a": column, "b": np.arange(NODES)})
    ours = written(table)
    assert manifest(ours)["format_version"] == version
    assert_same(ours, imported(table))


def test_times_of_day_and_words_for_no_value_are_read_as_import_reads_them():
    opens = ["09:05", "13:30:15.5", "Unknown", "#DIV/0!"]
    table = pd.DataFrame({"opens": np.resize(opens, NODES), "b": np.arange(NODES)})
    ours = written(table)
    assert manifest(ours)["features"][0]["kind"] == "number"
    assert_same(ours, imported(table))


def test_an_arrays_nan_is_a_missing_value():
    x = np.where(np.eye(NODES, 3), np.nan, 1)
    np.savez("graph.npz", edge_index=RING, x=x)
    run("dataset", "import", "graph.npz", "theirs", "--undirected")
    assert_same(written(x), Path("theirs"))


def test_types_that_a_csv_file_lacks_are_read_by_their_meaning():
    table = pd.DataFrame(
        {
            "store": pd.Categorical([7, None]),
            "band": pd.cut([1, 9], [0, 5, 10]),
            "wait": pd.to_timedelta(["90s", None]),
            "opens": [datetime.time(1, 30), None],
            "month": pd.PeriodIndex(["1970-02", None], freq="M"),
        }
    )
    folder = millrace.write_dataset("out", [[0], [1]], table)
    store, band, *others = manifest(folder)["features"]
    assert (store["categories"], band["categories"]) == (["7"], ["(0, 5]", "(5, 10]"])
    assert [entry["kind"] for entry in others] == ["number", "number", "date"]
    values = np.fromfile(folder / "columns.bin").reshape(2, -1)[:, 2:]
    np.testing.assert_array_equal(values, [[90, 5400, 31 * 86_400], [np.nan] * 3])


def test_regression_targets_keep_their_spread_and_their_names():
    table = pd.DataFrame({"a": np.arange(NODES)})
    targets = pd.DataFrame({"due": 1_700_000_000 + table.a % 60, "size": table.a / 7})
    ours = written(table, targets.mask(table.a == 3), task="regression")
    flags = ["--task=regression", "--label-column=due,size"]
    assert_same(ours, imported(table.join(targets.mask(table.a == 3)), *flags))
    assert np.fromfile(ours / "targets.bin", "f4")[::2][:3].tolist() == [0, 1, 2]
    assert manifest(ours)["target_offsets"] == [1_700_000_000, 0]


@pytest.mark.parametrize("seed", [0, 2**64 - 1])
def test_rare_classes_are_drawn_as_import_draws_them(seed):
    labels = np.arange(100).repeat([1, 2, 3, 10] * 25)
    table = pd.DataFrame({"a": np.arange(NODES)})
    ours = written(table, labels, seed=seed)
    assert_same(ours, imported(table.assign(label=labels), f"--seed={seed}"))
    assert len(set(labels[np.fromfile(ours / "train_set.bin", "u4")])) == 100


def test_a_node_keeps_its_side_when_others_are_added():
    def test_nodes(nodes):
        rows = np.arange(nodes)
        folder = millrace.write_dataset(str(nodes), [[0], [1]], rows[:, None], rows % 2)
        return np.fromfile(folder / "test_set.bin", "u4")

    earlier, later = test_nodes(1000), test_nodes(1500)
    assert 150 < len(earlier) < 250
    assert earlier.tolist() == later[later < 1000].tolist()


@pytest.mark.parametrize("columns", [["amount", "unix", "plan", "paid"], ["a", "b"]])
def test_a_model_predicts_the_same_from_reordered_columns(columns):
    table = raw_table().assign(a=np.linspace(-1, 1, NODES), b=np.linspace(1, -1, NODES) ** 3)
    labels = table.amount > 1 if "amount" in columns else table.a > 0
    run("train", written(table[columns], labels), "--epochs=30", "--lr=0.01", "--out=run")
    written(table[columns[::-1]], folder="reordered")
    for dataset in ("ours", "reordered"):
        run("predict", "run", "--dataset", dataset, "--output=raw", f"--out={dataset}.npy")
    np.testing.assert_array_equal(np.load("reordered.npy"), np.load("ours.npy"))
    assert (np.load("ours.npy").argmax(1) == labels).mean() > 0.8


def test_words_are_numbered_by_class_names():
    labels = pd.Categorical(["ok", "fraud", None, "None"])
    names = ["ok", "None", "fraud"]
    folder = millrace.write_dataset("out", [[0], [1]], np.eye(4), labels, class_names=names)
    assert np.fromfile(folder / "label.bin", "i8").tolist() == [0, 2, -1, 1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"features": pd.DataFrame(np.eye(3), columns=["a", "b", "a"])}, "two columns named 'a'"),
        ({"features": {"a": [1, 2, 3], "b": [1, 2]}}, "columns of 2 and 3 rows"),
        ({"features": {"a": [1, np.inf, 3]}}, "inf at row 1, column 'a'"),
        ({"features": {"a": [1.5, "oops", 3]}}, "'oops' at row 1, and 2 of its 3 values are num"),
        ({"features": {"a": ["2024-01-31", "2024-02-01", "never"]}}, "'never' at row 2"),
        ({"features": {"a": ["01/02/2024", "03/02/2024", None]}}, "to_datetime"),
        ({"features": {"a": ["$1,200.50", "$3", "7"]}}, "to_numeric"),
        ({"features": {"a": ["[1, 2]", "[3, 4]", ""]}}, "json.loads"),
        ({"features": {"a": [[1, 2], [3], [4, 5]]}}, "as many in each"),
        ({"features": {"a": [[1, 2], 3, [4, 5]]}}, "lists in some rows only"),
        ({"features": {"a": [{"b": 1}] * 3}}, "the column 'a' of features holds"),
        ({"features": pd.DataFrame({"a": [1, 2, 3]}, [2, 0, 1])}, "sort_index"),
        ({"labels": pd.Series([0, 1, 0], [2, 0, 1])}, "labels has its rows in another order"),
        ({"train": pd.Series([True, True, False], [2, 0, 1])}, "train has its rows in another"),
        ({"labels": ["a", "b", "N/A"]}, "replace it with None"),
        ({"labels": ["a", "b", "c"], "class_names": ["a", "b"]}, "'c', which class_names lacks"),
        ({"labels": ["a", "b", "c"], "task": "regression"}, "must be numbers"),
    ],
)
def test_what_could_be_misread_is_refused(change, cause):
    sound = {"edges": [[0], [1]], "features": pd.DataFrame({"a": [1, 2, 3]}), "labels": [0, 1, 0]}
    with pytest.raises(ValueError, match=cause):
        millrace.write_dataset("out", **sound | change)
    assert not list(Path().iterdir())
