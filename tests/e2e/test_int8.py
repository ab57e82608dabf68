"""Features as int8: from import and convert, through every store, to predictions."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from bank import JOBS
from harness import ROOT, SMALL, millrace, model_bytes, predicted_rows, train

QUICK = [*SMALL, "--epochs", 3]
INT8 = ["--feature-dtype", "int8"]


def read_int8(folder):
    """By the layout that docs/datasets.md gives."""
    manifest = json.loads(Path(folder, "manifest.json").read_text())
    assert (manifest["format_version"], "int8" in manifest["requires"]) == (4, True)
    meta = dict(line.split() for line in Path(folder, "meta.txt").read_text().splitlines())
    rows, width = int(meta["NUM_NODE"]), int(meta["FEAT_DIM"])
    data = np.fromfile(Path(folder, "feat.bin"), np.int8)
    assert len(data) == -(-rows * width // 4) * 4 + 8 * width
    scale, zero = data[-8 * width :].view(np.float32).reshape(2, width)
    levels = data[: rows * width].reshape(rows, width)
    return np.where(levels == -128, np.nan, (levels - zero) * scale), scale


@pytest.mark.parametrize("saved", ["rows", "columns", "halves", "two files"])
def test_import_and_convert_keep_each_value_within_half_a_step_and_missing_ones_missing(saved):
    values = np.random.default_rng(0).normal(size=(301, 5)).astype(np.float16).astype(np.float32)
    values[7, 2] = np.nan
    np.savetxt("edges.txt", [[node, (node + 1) % 301] for node in range(301)], fmt="%d")
    parts = {
        "rows": [values],
        "columns": [np.asfortranarray(values)],
        "halves": [values.astype(np.float16)],
        "two files": [values[:, :2], values[:, 2:]],
    }[saved]
    flags = []
    for number, part in enumerate(parts):
        np.save(f"{number}.npy", part)
        flags += ["--features", f"{number}.npy"]
    millrace("dataset", "import", "edges.txt", "narrow", *flags, *INT8)
    decoded, scale = read_int8("narrow")
    assert np.array_equal(np.isnan(decoded), np.isnan(values))
    assert np.nanmax(abs(decoded - values) / scale) < 0.501
    assert not list(Path("narrow").glob("wide*"))
    millrace("dataset", "check", "narrow")

    millrace("dataset", "import", "edges.txt", "wide", *flags)
    millrace("dataset", "convert", "wide", "converted", *INT8)
    assert Path("converted/feat.bin").read_bytes() == Path("narrow/feat.bin").read_bytes()
    millrace("dataset", "convert", "narrow", "back", "--feature-dtype", "f32")
    np.testing.assert_array_equal(np.fromfile("back/feat.bin", np.float32), decoded.ravel())
    assert "int8" not in json.loads(Path("back/manifest.json").read_text())["requires"]


@pytest.mark.parametrize("model", ["sage", "gat"])
def test_every_store_gives_one_model_which_learns_as_well_and_predicts_its_test(graph, model):
    flags = [*QUICK, "--model", model]
    held = train(graph, *flags, *INT8)
    assert held["plan"]["feature_dtype"] == "int8"
    assert held["test_accuracy"] == pytest.approx(train(graph, *flags)["test_accuracy"], abs=0.01)
    millrace("dataset", "convert", graph, "narrow", *INT8)
    cached = ["--feature-store", "mapped", "--cache-percentage", 0.3]
    for more in ([graph, *INT8, *cached], ["narrow"], ["narrow", *cached]):
        assert model_bytes(train(*more, *flags)) == model_bytes(held)
    rows = predicted_rows(held, "--dataset", "narrow")
    labels = np.fromfile(graph / "label.bin", np.int64)
    tested = np.fromfile(graph / "test_set.bin", np.uint32)
    right = np.mean([int(rows[node]["class"]) == labels[node] for node in tested])
    assert right >= held["test_accuracy"] - 0.02


def test_raw_columns_with_types_and_times_are_held_in_int8_once_they_are_encoded(bank):
    flags = [bank, *JOBS["bounced"], *SMALL, "--max-steps", 20]
    held, exact = train(*flags, *INT8), train(*flags)
    assert model_bytes(held) != model_bytes(exact)
    assert held["test_measures"]["loss"] == pytest.approx(exact["test_measures"]["loss"], rel=0.02)
    assert len(predicted_rows(held)) == len(predicted_rows(exact))


def test_an_outlier_in_a_later_dataset_changes_only_the_predictions_near_it(graph):
    run = train(graph, *QUICK, *INT8)
    shutil.copytree(graph, "later")
    least_read = np.bincount(np.fromfile(graph / "indices.bin", np.uint32)).argmin()
    values = np.memmap("later/feat.bin", np.float32, "r+")
    values[least_read * 20] = 3000
    values.flush()
    before, after = (
        np.array([row["class"] for row in predicted_rows(run, "--dataset", dataset)])
        for dataset in (graph, "later")
    )
    assert np.mean(before != after) < 0.01


def test_a_dataset_of_int8_is_planned_as_that_whatever_type_the_job_asks_for(graph):
    millrace("dataset", "convert", graph, "narrow", *INT8)
    plans = [
        train("narrow", *SMALL, "--max-steps", 1, *flags)["plan"]
        for flags in ([], ["--feature-dtype", "f32"])
    ]
    assert plans[1]["feature_dtype"] == "int8"
    assert plans[1]["memory_bytes"]["features"] == plans[0]["memory_bytes"]["features"]


def test_a_column_that_an_outlier_would_flatten_is_refused_and_nothing_is_written():
    values = np.random.default_rng(0).normal(size=(300, 3))
    values[5, 1] = 1e7
    np.save("x.npy", values)
    np.savetxt("edges.txt", [[0, 299]], fmt="%d")
    flags = ["edges.txt", "out", "--features", "x.npy", *INT8]
    error = millrace("dataset", "import", *flags, status=2).stderr
    assert "int8 cannot hold column 1 (counting from 0) of x.npy" in error
    assert not Path("out").exists()


def test_a_stored_int8_dataset_predicts_the_same():
    stored = ROOT / "tests/fixtures/v4-int8"
    asked = ["--dataset", stored / "tiny", "--output", "raw", "--out", "raw.npy"]
    millrace("predict", stored / "final.safetensors", *asked)
    np.testing.assert_allclose(np.load("raw.npy"), np.load(stored / "raw.npy"), atol=1e-5)
