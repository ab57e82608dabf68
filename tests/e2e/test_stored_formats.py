"""What earlier releases stored still opens. tests/fixtures/README.md says what is there."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import assert_equal_to_rounding, history, millrace, model_bytes, train

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
FLAGS = ["--fanout", 3, 3, "--hidden", 4, "--batch-size", 8, "--epochs", 300, "--lr", 0.001]
DEFAULTS = {
    "v1": ["--root-path", FIXTURES / "v1", "--dataset", "tiny", "--model", "gcn", "--hidden", 4],
    "v2": [FIXTURES / "v2/tiny", "--hidden", 4, "--degree-input", "--balance-classes"],
    "v3": [FIXTURES / "v3/tiny", "--model", "gat", "--hidden", 4],
    "v3-times": [FIXTURES / "v3-times/tiny", "--task=link", "--relation=transfers", "--hidden=4"],
    "v4": [FIXTURES / "v4/tiny", "--task=link", "--hidden=4", "--max-steps=60"],
}


@pytest.fixture(params=DEFAULTS)
def stored(request):
    return FIXTURES / request.param


def test_a_stored_model_predicts_the_same_and_can_be_started_from(stored):
    model = stored / "final.safetensors"
    millrace("predict", model, "--dataset", stored / "tiny", "--output", "raw", "--out", "raw.npy")
    np.testing.assert_allclose(np.load("raw.npy"), np.load(stored / "raw.npy"), atol=1e-5)
    assert train(stored / "tiny", "--init-from", model, "--epochs", 1)["options"]["hidden"] == 4


def test_a_stored_model_of_links_suggests_the_same():
    stored = FIXTURES / "v4"
    asked = ["--dataset", stored / "tiny", "--top-k", 3, "--out", "k.csv"]
    millrace("predict", stored / "defaults.safetensors", *asked)
    now, then = (
        np.loadtxt(file, str, delimiter=",")[1:] for file in ("k.csv", stored / "suggestions.csv")
    )
    np.testing.assert_array_equal(now[:, :3], then[:, :3])
    np.testing.assert_allclose(now[:, 3].astype(float), then[:, 3].astype(float), atol=1e-4)


def test_a_stored_run_resumes_with_the_defaults_that_its_command_had(stored):
    shutil.copytree(stored / "defaults-run", "run")
    result = train(*DEFAULTS[stored.name], "--resume", "--out", "run")
    assert_equal_to_rounding(model_bytes(result), (stored / "defaults.safetensors").read_bytes())


def test_a_stored_checkpoint_resumes_to_the_model_that_its_release_reached(stored):
    shutil.copytree(stored / "run", "run")
    assert (
        "from the checkpoint of step"
        in millrace("train", stored / "tiny", *FLAGS, "--resume", "--out", "run").stderr
    )
    model = Path("run/model.safetensors").read_bytes()
    assert_equal_to_rounding(model, (stored / "final.safetensors").read_bytes())
    assert [line["epoch"] for line in history("run")] == list(range(1, 301))


def test_a_stored_state_folder_keeps_its_jobs_and_finishes_the_one_that_was_running(
    serve, tmp_path
):
    stored = FIXTURES / "v1"
    shutil.copytree(stored / "state", tmp_path / "state")
    shutil.copytree(stored / "tiny", tmp_path / "data" / "tiny")
    service = serve()
    jobs = {job.spec.display_name: job.id for job in service.api.ListJobs().jobs}
    assert {name: service.ending(job) for name, job in jobs.items()} == {
        "done": "succeeded",
        "failed": "failed",
        "cancelled": "cancelled",
        "running": "succeeded",
        "queued": "succeeded",
    }
    assert "--slot-bytes" in service.api.job(jobs["failed"]).failure.message
    assert "epoch 2/2" in service.log_of(jobs["done"])
    model = stored / "state" / "jobs" / jobs["done"] / "model.safetensors"
    assert service.model(jobs["done"]) == model.read_bytes()
    assert "from the checkpoint of step" in service.log_of(jobs["running"])
    final = (stored / "final.safetensors").read_bytes()
    assert_equal_to_rounding(service.model(jobs["running"]), final)
