"""The event files, as TensorBoard's own reader sees them."""

import json
import signal
from pathlib import Path

import pytest
from harness import FOREVER, SMALL, history, train, wait_for
from serving import ENDLESS
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

KEYS = {
    "loss/train": "train_loss",
    "loss/valid": "valid_loss",
    "accuracy/train": "train_accuracy",
    "accuracy/valid": "valid_accuracy",
    "epoch": "epoch",
}


def curves(folder):
    reader = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    return {
        tag: [(each.step, each.value) for each in reader.Scalars(tag)]
        for tag in reader.Tags()["scalars"]
    }


def assert_curves_are_the_history(folder):
    found, lines = curves(folder), history(folder)
    for tag, key in KEYS.items():
        assert found[tag] == [(line["steps"], pytest.approx(line[key])) for line in lines]
    result = json.loads(Path(folder, "result.json").read_text())
    assert found["accuracy/test"] == [(result["steps"], pytest.approx(result["test_accuracy"]))]
    steps = [step for step, _ in found.get("loss/batch", [])]
    assert steps == sorted(set(steps))


def test_a_run_that_is_resumed_or_replaced_has_one_curve(graph):
    train(graph, *SMALL, "--max-steps", 21, "--out", "run")
    assert_curves_are_the_history("run")
    train(graph, *SMALL, "--epochs", 5, "--out", "run", "--resume")
    assert_curves_are_the_history("run")
    train(graph, *SMALL, "--epochs", 2, "--out", "run", "--overwrite", "--no-eval")
    assert set(curves("run")) - {"loss/batch"} >= {"loss/train", "accuracy/train"}
    assert not {"loss/valid", "accuracy/test"} & set(curves("run"))


@pytest.mark.parametrize("flags", [["--checkpoint-steps", 100], ["--keep-checkpoints", 0]])
def test_what_a_rollback_undoes_leaves_the_curves(graph, start, flags):
    job = start(graph, *SMALL, "--epochs", 500, *flags)
    job.wait_for_line(r"^epoch +20/")
    job.signal("trainer 0", signal.SIGKILL)
    assert job.finish(0, within=60)["restarts"] == 1
    assert_curves_are_the_history(job.out)


def test_a_long_epoch_shows_its_loss_and_speed_as_it_goes(graph, start):
    job = start(graph, *SMALL, *FOREVER)
    job.wait_until_training()
    wait_for(lambda: len(curves(job.out).get("loss/batch", [])) >= 2)
    found = curves(job.out)
    assert 0 < found["loss/batch"][-1][1] < found["loss/train"][0][1]
    assert found["speed/edges_per_second"][0][1] > 1000 * found["speed/steps_per_second"][0][1] > 0


def test_a_servers_curves_grow_in_its_state_folder_and_are_fetched(serve, graph, tmp_path):
    service = serve()
    job = service.submit(**ENDLESS)
    folder = tmp_path / "state" / "jobs" / job
    wait_for(lambda: folder.exists() and "loss/valid" in curves(folder))
    service.run("cancel", job)
    train(graph, *SMALL, "--epochs", 9, "--out", "run")
    service.run("submit", "graph", *SMALL, "--epochs", 3, "--wait", "--out", "run", "--overwrite")
    assert_curves_are_the_history("run")
    assert len(list(Path("run").glob("events.*"))) == 1
