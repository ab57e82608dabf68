"""Parquet as pandas, Spark and data lakes write it."""

import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import ROOT, millrace
from imports import imported, refusal, write


@pytest.fixture(autouse=True)
def edges(in_scratch_folder):
    write("edges", "10 20\n20 30\n30 10\n")


def save(path, index=None, **columns):
    metadata = {"pandas": json.dumps({"index_columns": [index]})} if index else None
    pq.write_table(pa.table(columns, metadata=metadata), write(path, ""))
    return path


@pytest.mark.parametrize("name", ["paper", None])
def test_an_index_that_pandas_keeps_as_a_range_gives_the_ids(name):
    index = {"kind": "range", "name": name, "start": 30, "stop": 0, "step": -10}
    result = imported("edges", "--labels", save("y", index, label=["a", "b", "b"]))
    assert result.labels == {30: "a", 20: "b", 10: "b"}


def test_a_named_index_gives_the_ids_unless_another_column_is_named_as_such():
    result = imported("edges", "--features", save("x", "paper", a=[1, 2, 3], paper=[30, 20, 10]))
    assert result.features[10] == [3]
    rows = {"kind": "range", "name": "row", "start": 0, "stop": 3, "step": 1}
    assert 'either "row" or "a"' in refusal("edges", "--features", save("x", rows, a=[30, 20, 10]))
    both = save("x", "paper_id", author_id=[10, 20, 30], paper_id=[30, 20, 10])
    assert 'either "paper_id" or "author_id"' in refusal("edges", "--features", both)


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_the_keys_of_hives_folders_are_columns(form):
    for node, folder in {
        10: "split=train/city=New%20York",
        20: "split=valid/city=__HIVE_DEFAULT_PARTITION__",
        30: "split=test/city=New%20York",
    }.items():
        if form == "csv":
            write(f"nodes/{folder}/0.csv", f"id,label\n{node},a\n")
        else:
            save(f"nodes/{folder}/0.parquet", id=[node], label=["a"])
    result = imported("edges", "--features", "nodes")
    assert result.splits == [[10], [20], [30]]
    assert result.manifest["features"][0]["categories"] == ["New York"]
    assert result.columns["city"][1] is None


@pytest.mark.parametrize(
    ("log", "given", "name"),
    [
        ("_delta_log/0.json", "lake", "Delta Lake"),
        ("metadata/v1.metadata.json", "lake", "Iceberg"),
        ("metadata/v1.metadata.json", "lake/data/day=1", "Iceberg"),
        (".hoodie/hoodie.properties", "lake", "Hudi"),
    ],
)
def test_a_lakes_table_is_refused_since_it_keeps_deleted_rows(log, given, name):
    save("lake/data/day=1/0.parquet", src=[1], dst=[2])
    write(f"lake/{log}", "{}")
    assert name in refusal(given)


def test_strings_are_names_unless_all_are_plain_integers():
    numbers = [str(k) for k in range(2000)]
    assert imported(save("e", src=numbers, dst=numbers[::-1])).edges[0] == (0, 1999)
    assert imported(save("e", src=["1.10", "1"], dst=["1.0", "1"])).summary["nodes"] == 3
    decimals = pa.array([7, 0], pa.decimal128(20, 10))
    assert imported(save("e", src=decimals, dst=[0, 7])).edges == [(0, 7), (7, 0)]
    late = [*numbers[:-1], "A7 "]
    assert ("A7 ", "0") in imported(save("e", src=late, dst=numbers[::-1])).edges
    np.savez("e.npz", src=late, dst=numbers[::-1])
    assert ("A7 ", "0") in imported("e.npz").edges


def test_many_columns_keep_their_places():
    columns = {f"c{k}": [k, k + 0.5, -k] for k in range(1200)}
    result = imported("edges", "--features", save("x", **columns, id=[20, 30, 10]))
    assert result.features[30] == [k + 0.5 for k in range(1200)]


@pytest.mark.parametrize("case", ["first row", "later row", "cell"])
def test_a_huge_row_or_cell_is_refused_within_the_memory_limit(case):
    if case == "cell":
        table = pa.table({"src": ["a" * 150_000_000], "dst": ["b"]})
        pq.write_table(table, "huge", compression="zstd", write_statistics=False)
    else:
        write("huge", "1,2\n" * (0 if case == "first row" else 100_000) + "1" + "," * 10**7 + "\n")
    command = ["dataset", "import", "huge", "out", "--memory-limit", "128M"]
    wrapper = [sys.executable, ROOT / "bench/peak_memory.py"]
    stderr = millrace(*command, wrapper=wrapper, status=2).stderr
    assert ("--memory-limit" if case == "cell" else "10,000,001 fields") in stderr
    assert int(stderr.split()[-1]) < 128e6
