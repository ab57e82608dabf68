"""What a run has stored, or reads from, is moved, damaged or changed."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import FOREVER, ROOT, SMALL, checkpoints, millrace, model_bytes, train, wait_for
from imports import imported, write
from safetensors import safe_open
from safetensors.numpy import load_file, save_file


@pytest.mark.parametrize("restart", [False, True])
def test_a_run_whose_folder_is_moved_leaves_the_next_one_there_alone(graph, start, restart):
    first = start(graph, *SMALL, *FOREVER, "--checkpoint-steps", 5)
    out = first.out
    wait_for(lambda: checkpoints(out))
    moved = out.rename(out.with_name("moved"))
    second = train(graph, *SMALL, "--epochs", 1, "--hidden", 8, "--out", out)
    files = {path: path.read_bytes() for path in out.iterdir()}
    if restart:
        first.signal("node", signal.SIGKILL)
        first.wait_for_line("from the checkpoint of step")
    last = checkpoints(moved)[-1]
    wait_for(lambda: checkpoints(moved)[-1] != last)
    first.process.send_signal(signal.SIGINT)
    first.finish(130)
    assert {path: path.read_bytes() for path in out.iterdir()} == files
    result = json.loads((moved / "result.json").read_text())
    assert result["model"] == str(moved / "model.safetensors")
    assert model_bytes(result) != model_bytes(second)
    assert result["model"] in first.log


def test_a_model_that_is_damaged_is_refused_and_one_that_is_saved_again_is_not(graph):
    model = Path(train(graph, *SMALL, "--epochs", 1, "--out", "run")["model"])
    whole, weights = model.read_bytes(), load_file(model)
    with safe_open(model, "np") as opened:
        metadata = opened.metadata()
    save_file(weights, model, metadata)
    millrace("predict", "run", "--out", "same.csv")
    model.write_bytes(whole[:-2000] + bytes(1000) + whole[-1000:])
    for command in (["predict", "run", "--out", "p.csv"], ["train", graph, "--init-from", "run"]):
        assert "does not match its checksum" in millrace(*command, status=2).stderr


@pytest.mark.parametrize("change", ["overwritten", "cut short"])
def test_a_mapped_file_that_changes_under_a_job_fails_it_and_is_named(own_graph, start, change):
    job = start(own_graph, *SMALL, *FOREVER, "--feature-store", "mapped")
    job.wait_until_training()
    with (own_graph / "feat.bin").open("r+b") as file:
        file.truncate(100) if change == "cut short" else file.write(bytes(100))
    assert job.finish(1, within=15)["restarts"] == 0
    assert "feat.bin was changed while it was in use" in job.log


def test_a_write_that_leaves_a_files_time_saves_no_model(own_graph, start):
    rows = np.memmap(own_graph / "feat.bin", "f4", "r+")
    rows *= 1  # Only a page's first write sets the time.
    job = start(own_graph, *SMALL, *FOREVER, "--feature-store", "mapped")
    job.wait_until_training()
    rows[:] = 0
    job.process.send_signal(signal.SIGINT)
    job.process.wait(30)
    assert "feat.bin was changed while it was in use" in job.log


def test_a_run_whose_folder_is_removed_stops_and_says_so(graph, start):
    job = start(graph, *SMALL, *FOREVER)
    job.wait_until_training()
    shutil.rmtree(job.out.rename("gone"), ignore_errors=True)
    assert "was removed" in job.finish(1, within=15)["error"]


def test_a_mapped_file_that_is_replaced_by_a_new_one_leaves_the_job_its_own(own_graph, start):
    job = start(own_graph, *SMALL, "--epochs", 40, "--feature-store", "mapped")
    job.wait_until_training()
    os.replace(write("new", "other"), own_graph / "feat.bin")
    job.finish(0, within=60)


@pytest.mark.parametrize("text", ["", "{}", "null", '{\n  "form', "\0" * 99, None])
@pytest.mark.parametrize(("other", "task"), [(1, "regression"), (70, "classification")])
def test_a_dataset_that_has_lost_its_manifest_is_refused(text, other, task):
    nodes = write("nodes", f"id,a,label\n0,1,0\n{other},2,1\n")
    imported(write("edges", f"0 {other}\n"), "--features", nodes, "--task", task)
    Path("out/manifest.json").unlink() if text is None else write("out/manifest.json", text)
    assert "Copy or import the dataset again" in millrace("train", "out", status=2).stderr
    millrace("dataset", "import", "edges", "out", "--overwrite")


@pytest.mark.parametrize(("features", "classes"), [(4, 100_000), (100_000, 2)])
def test_a_wide_model_predicts_in_about_the_memory_that_it_trained_in(features, classes):
    millrace("dataset", "generate", "g", "--nodes", 300, "--features", features, "--classes", 2)
    meta = Path("g/meta.txt")
    meta.write_text(meta.read_text().replace("NUM_CLASS\t2", f"NUM_CLASS\t{classes}"))
    small = ["--fanout", 2, 2, "--hidden", 8, "--batch-size", 16, "--max-steps", 2, "--no-eval"]
    planned = train("g", *small, "--out", "run")["plan"]["needed_bytes"]
    command = ["predict", "run", "--out", "p.csv", "--memory-limit", 2 * planned]
    stderr = millrace(*command, wrapper=[sys.executable, ROOT / "bench/peak_memory.py"]).stderr
    assert int(stderr.split()[-1]) < 2 * planned
    wide = ["--output", "inputs" if classes == 2 else "raw", "--out", "p.parquet"]
    assert "as .npy" in millrace("predict", "run", *wide, status=2).stderr
