"""Checkpoints, and `millrace train --resume`."""

import os
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import FOREVER, SMALL, checkpoints, history, millrace, model_bytes, train, wait_for

RESUME = ["--resume", "--out", "run"]


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def arrays_in(checkpoint):
    """The weights, Adam's moments and the best weights, as docs/recovery.md lays them out."""
    return checkpoint.read_bytes().split(b"\n", 1)[1][:-8]


@pytest.mark.parametrize(
    "options", [[], ["--no-eval", "--weight-decay", 0.01], ["--trainers", 2, "--lr", 0.1]]
)
def test_a_run_stopped_anywhere_resumes_to_the_same_weights_and_optimizer(graph, options):
    flags = [graph, *SMALL, *options, "--batches-per-step", 2]
    whole = train(*flags, "--epochs", 12, "--out", "whole")
    # An epoch has four steps.
    for steps in (1, 4, 5, 23, 47):
        assert train(*flags, "--max-steps", steps, *RESUME)["checkpoint_step"] == steps
    for _ in range(2):
        result = train(*flags, "--epochs", 12, *RESUME)
        assert model_bytes(result) == model_bytes(whole)
        for key in ("steps", "best_epoch", "valid_accuracy", "test_accuracy", "restarts"):
            assert result[key] == whole[key]
    assert arrays_in(checkpoints("run")[-1]) == arrays_in(checkpoints("whole")[-1])
    exact = "--trainers" not in options
    for ours, theirs in zip(history("run"), history("whole"), strict=True):
        assert ours.pop("valid_measures") == theirs.pop("valid_measures")
        assert ours == (theirs if exact else pytest.approx(theirs, rel=0.3))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signalled_run_resumes_and_sigterm_costs_no_step(graph, start, number):
    flags = [graph, *SMALL, "--samplers", 2, "--trainers", 2]
    job = start(*flags, *FOREVER, "--checkpoint-steps", 50)
    wait_for(lambda: checkpoints(job.out))
    os.killpg(job.process.pid, number)
    if number == signal.SIGTERM:
        result = job.finish(130)
        assert result["checkpoint_step"] == result["steps"]
        assert f"--resume --out {job.out}" in job.log
    job.process.wait()
    job.assert_nothing_left()
    assert "--resume" in train(*flags, "--out", job.out, status=2)["error"]
    flags += ["--max-steps", int(checkpoints(job.out)[-1].stem.split("-")[1]) + 30]
    assert model_bytes(train(*flags, "--resume", "--out", job.out)) == model_bytes(train(*flags))
    assert not list(job.out.glob("*.partial"))


def test_checkpoints_come_by_steps_or_by_time_and_the_last_few_stay(graph, start):
    flags = [graph, *SMALL, "--max-steps", 22]
    train(*flags, "--checkpoint-steps", 5, "--out", "a")
    assert [path.stem[-2:] for path in checkpoints("a")] == ["15", "20", "22"]
    assert train(*flags, "--keep-checkpoints", 0, "--out", "b")["checkpoint_step"] is None
    assert checkpoints("b") == []
    job = start(graph, *SMALL, *FOREVER, "--checkpoint-seconds", 0.05, "--keep-checkpoints", 5)
    wait_for(lambda: len(checkpoints(job.out)) >= 5, 9)


def test_a_damaged_checkpoint_falls_back_with_a_warning_and_with_none_sound_nothing_is_lost(graph):
    flags = [graph, *SMALL, "--checkpoint-steps", 5]
    train(*flags, "--max-steps", 15, "--out", "run")
    os.truncate(checkpoints("run")[-1], 5000)
    done = millrace("train", *flags, "--max-steps", 30, *RESUME)
    assert "000000015.ckpt is damaged" in done.stderr
    assert "from the checkpoint of step 10\n" in done.stderr
    assert files_in("run")["model.safetensors"] == model_bytes(train(*flags, "--max-steps", 30))

    for path in checkpoints("run"):
        path.write_bytes(b"")
    before = files_in("run")
    assert "no sound checkpoint" in train(*flags, *RESUME, status=2)["error"]
    assert files_in("run") == before
    result = train(*flags, *RESUME, "--overwrite", "--max-steps", 3)
    assert "starts from its first step" in result["warnings"][-1]


def test_a_full_disk_gives_one_warning_spares_the_good_checkpoints_and_the_job_goes_on(
    graph, start
):
    job = start(graph, *SMALL, *FOREVER, "--checkpoint-steps", 5, "--keep-checkpoints", 1)
    size = wait_for(lambda: job.out.exists() and checkpoints(job.out) and 10_000)
    trainer, unlimited = job.pid("trainer 0"), resource.RLIM_INFINITY
    resource.prlimit(trainer, resource.RLIMIT_FSIZE, (size, unlimited))
    job.wait_for_line(r"^warning: no checkpoint was made.*errno 27[\s\S]*(^epoch.*\n){5}")
    (good,) = checkpoints(job.out)
    shutil.copytree(job.out, "run", ignore=shutil.ignore_patterns("*.partial"))
    resource.prlimit(trainer, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    wait_for(lambda: not good.exists())
    job.kill()
    assert job.log.count("warning:") == 1
    flags = [graph, *SMALL, "--max-steps", int(good.stem.split("-")[1]) + 1]
    result = train(*flags, *RESUME)
    assert (result["warnings"], model_bytes(result)) == ([], model_bytes(train(*flags)))


def test_another_model_or_a_shorter_job_is_refused_and_the_run_stays_as_it_is(graph):
    flags = [graph, *SMALL, "--max-steps", 9]
    train(*flags, "--out", "run")
    before = files_in("run")
    for change, cause in [
        (["--hidden", 16], "--hidden 32 (now 16)"),
        (["--lr", 0.1, "--seed", 1], "--lr 0.003 (now 0.1), --seed 0 (now 1)"),
        (["--fanout", 5, 6, "--dry-run"], "--fanout 5,5 (now 5,6)"),
        (["--batches-per-step", 2], "--batches-per-step 1 (now 2)"),
        (["--feature-dtype", "f16"], "--feature-dtype f32 (now f16)"),
        (["--max-steps", 8, "--dry-run"], "at step 9, and this job ends at step 8"),
    ]:
        assert cause in train(*flags, *change, *RESUME, status=2)["error"]
    assert files_in("run") == before
    assert "needs --out" in train(*flags, "--resume", status=2)["error"]


@pytest.mark.parametrize(
    ("name", "part", "options"),
    [
        ("feat.bin", "feat.bin", []),
        ("feat.bin", "feat.bin", ["--feature-store", "mapped"]),
        ("indices.bin", "indices.bin", []),
        ("label.bin", "labels", []),
        ("valid_set.bin", "splits", []),
    ],
)
def test_a_dataset_with_one_value_changed_is_refused_and_a_copy_is_not(
    graph, own_graph, name, part, options
):
    train(graph, *SMALL, "--max-steps", 5, "--out", "run")
    flags = [own_graph, *SMALL, "--max-steps", 9, *options, *RESUME]
    assert train(*flags)["warnings"] == []
    before = files_in("run")
    values = np.fromfile(own_graph / name, np.uint32)
    values[100] = 1 if values[100] == 0 else 0
    values.tofile(own_graph / name)
    assert f"differ in their {part}" in train(*flags, status=2)["error"]
    assert files_in("run") == before


def test_a_resumed_run_keeps_its_step_and_threads_and_warns_of_other_trainers(graph):
    flags = [graph, *SMALL]
    train(*flags, "--max-steps", 3, "--threads", 3, "--batches-per-step", 2, "--out", "run")
    same = train(*flags, "--max-steps", 6, *RESUME)
    assert (same["options"]["threads"], same["options"]["batches_per_step"]) == (3, 2)
    other = train(*flags, "--max-steps", 9, "--trainers", 3, *RESUME)
    assert (same["warnings"], other["options"]["batches_per_step"]) == ([], 2)
    assert "trainers 1 (now 3)" in other["warnings"][-1]


def test_overwrite_leaves_none_of_the_earlier_runs_checkpoints(graph):
    train(graph, *SMALL, "--max-steps", 20, "--out", "run")
    train(graph, *SMALL, "--max-steps", 5, "--seed", 1, "--out", "run", "--overwrite")
    assert [path.name for path in checkpoints("run")] == ["checkpoint-000000005.ckpt"]
