import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import SMALL, millrace, train, wait_for
from imports import write
from serving import ENDLESS, refusal


@pytest.fixture
def service(serve):
    return serve()


@pytest.fixture
def trained(service):
    job = service.submit()
    assert service.ending(job) == "succeeded"
    return job


def predict_with(service, job, **changes):
    return service.api.SubmitJob(spec={"prediction": {"job_id": job}} | changes).job.id


def locally(service, job, out, *flags):
    service.run("fetch", job, "--out", "run")
    service.run("predict", "run", "--dataset", "data/graph", "--out", out, *flags)
    return Path(out).read_bytes()


def test_a_job_writes_what_the_command_does_from_a_jobs_model_or_a_path(service, trained):
    expected = locally(service, trained, "local.csv")
    job = service.json("predict", trained, "--submit", "--wait", "--out", "served.csv")
    assert Path("served.csv").read_bytes() == expected
    assert (job["kind"], job["options"]["dataset"]) == ("prediction", "graph")
    assert job["predictions"] | {"device": ""} == {
        "output": "classes",
        "rows": 5000,
        "columns": ["probability"],
        "files": [str(Path("served.csv").resolve())],
        "device": "",
    }
    assert "5,000 rows of classes" in service.run("jobs").stdout
    assert f"that of job {trained}" in service.log_of(job["job_id"])

    shutil.copytree("run", "data/model")
    write("data/some.txt", "a title\nx|who\n1|4999\n2|7\n")
    flags = ["--nodes", "data/some.txt", "--id-column", "who", "--separator", "|"]
    flags += ["--skip-lines", 1, "--output", "embeddings"]
    expected = locally(service, trained, "local.npy", *flags)
    by_path = ["predict", "model", "--submit", "--dataset", "graph", *flags]
    job = service.run(*by_path, "--format", "npy").stdout.strip()
    service.run("watch", job)
    service.run("fetch", job, "--out", "fetched")
    assert Path("fetched/predictions.npy").read_bytes() == expected
    assert Path("fetched/predictions.rows.csv").read_text() == Path("local.rows.csv").read_text()
    assert json.loads(Path("fetched/result.json").read_text())["predictions"]["rows"] == 2
    service.run(*by_path, "--wait", "--out", "served.npy")
    assert Path("served.rows.csv").read_text() == Path("local.rows.csv").read_text()
    assert not list(Path().glob("**/*.running"))


def test_a_copy_replaces_nothing_unasked(service, trained):
    first, second = predict_with(service, trained), predict_with(service, trained)
    assert (service.ending(first), service.ending(second)) == ("succeeded", "succeeded")
    for _ in range(2):
        service.run("fetch", first, "--out", "here")
    assert "exists" in service.run("fetch", second, "--out", "here", status=2).stderr
    service.run("fetch", trained, "--out", "run")
    refused = service.run("fetch", first, "--out", "run", "--overwrite", status=2)
    assert "another run's" in refused.stderr
    assert "another run's" in service.run("fetch", trained, "--out", "here", status=2).stderr
    to_file = ["predict", trained, "--submit", "--out", "here/predictions.csv"]
    assert "exists" in service.run(*to_file, "--wait", status=2).stderr
    assert "--out needs --wait" in service.run(*to_file, status=2).stderr
    assert service.json("jobs")["total"] == 3


def test_a_prediction_that_cannot_work_is_refused_before_it_is_queued(service, trained):
    millrace("dataset", "generate", "data/wider", "--nodes", 100, "--features", 21)
    write("secret.csv", "1\n")
    Path("data/link.csv").symlink_to(Path("secret.csv").resolve())
    model = {"job_id": trained}
    running = service.submit(**ENDLESS)
    for code, words, prediction, more in [
        ("INVALID_ARGUMENT", "names no model", {}, {}),
        ("INVALID_ARGUMENT", "Give --dataset", {"model_path": "run"}, {}),
        ("INVALID_ARGUMENT", "sets epochs, which is for training", model, {"epochs": 1}),
        ("INVALID_ARGUMENT", "takes 20 features", model, {"dataset": "wider"}),
        ("INVALID_ARGUMENT", "this model gives classes", model | {"output": "values"}, {}),
        ("INVALID_ARGUMENT", "csv, parquet or npy", model | {"format": "../x"}, {}),
        ("INVALID_ARGUMENT", "absent.csv", model | {"nodes": "absent.csv"}, {}),
        ("INVALID_ARGUMENT", "empty name", model | {"nodes": ""}, {}),
        ("INVALID_ARGUMENT", "no GPU", model, {"device": "DEVICE_CUDA"}),
        ("PERMISSION_DENIED", "--nodes", model | {"nodes": "link.csv"}, {}),
        ("PERMISSION_DENIED", "the model", {"model_path": "../run"}, {"dataset": "graph"}),
        ("NOT_FOUND", "abc", {"job_id": "abc"}, {}),
        ("FAILED_PRECONDITION", "Wait for it to end", {"job_id": running}, {}),
        ("RESOURCE_EXHAUSTED", "prediction needs", model, {"memory_limit_bytes": 10**6}),
    ]:
        assert words in refusal(code, service.api.SubmitJob, spec={"prediction": prediction} | more)
    assert service.json("jobs")["total"] == 2
    plan = service.json("predict", trained, "--submit", "--dry-run")["plan"]
    assert list(plan["memory_bytes"]) == ["graph", "model", "nodes", "rows"]


def test_an_unknown_id_fails_the_job_with_its_line_and_leaves_no_file(service, trained):
    write("data/some.csv", "id\n5\n5000\n")
    job = service.json("predict", trained, "--submit", "--wait", "--nodes", "some.csv", status=2)
    assert job["error"].startswith("some.csv")
    assert "line 3" in job["error"]
    assert not service.api.ListArtifacts(job_id=job["job_id"]).artifacts


def test_a_queued_prediction_keeps_its_model_and_outlasts_the_server(serve, service, trained):
    busy = service.submit(**ENDLESS)
    job = predict_with(service, trained)
    service.wait_until_waiting(job, "cores")
    assert job in refusal("FAILED_PRECONDITION", service.api.DeleteJob, job_id=trained)
    other = service.submit()
    service.run("cancel", other)
    assert "Nothing was deleted" in service.run("delete", other, trained, status=2).stderr
    service.kill()
    service = serve()
    service.run("cancel", busy)
    service.run("watch", job)
    service.run("fetch", job, "--out", "got")
    assert Path("got/predictions.csv").read_bytes() == locally(service, trained, "local.csv")
    service.run("delete", trained)


def test_a_predictor_that_dies_is_replaced_and_one_that_is_cancelled_ends(service, trained):
    millrace("dataset", "generate", "data/large", "--nodes", 300_000, "--features", 20)
    job = predict_with(service, trained, dataset="large")
    os.kill(service.worker(job, "predictor"), signal.SIGKILL)
    ended = service.api.finish(job)
    assert (ended.restarts, ended.predictions.rows) == (1, 300_000)

    job = predict_with(service, trained, dataset="large")
    pid = service.worker(job, "predictor")
    os.kill(pid, signal.SIGSTOP)
    service.api.CancelJob(job_id=job)
    assert service.ending(job) == "cancelled"
    wait_for(lambda: not Path(f"/proc/{pid}").exists())
    assert not service.api.ListArtifacts(job_id=job).artifacts


def test_a_model_of_random_labels_or_of_other_directions_is_refused(own_graph):
    manifest = own_graph / "manifest.json"
    terms = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(terms | {"undirected": True}))
    train(own_graph, *SMALL, "--max-steps", 1, "--out", "run")
    (own_graph / "label.bin").unlink()
    train(own_graph, *SMALL, "--max-steps", 1, "--timing-only", "--out", "timed")
    manifest.write_text(json.dumps(terms | {"undirected": False}))
    for run, cause in {"timed": "on random labels", "run": "imported with --undirected"}.items():
        assert cause in millrace("predict", run, "--out", "out.csv", status=2).stderr


def test_a_list_that_becomes_a_link_out_of_the_root_is_not_followed(service, trained):
    write("data/some.csv", "id\n5\n")
    write("secret.csv", "id\n7\n8\n")
    job = service.api.SubmitJob(
        spec={"prediction": {"job_id": trained, "nodes": "some.csv"}}
    ).job.id
    wait_for(
        lambda: service.state_of(job) != "queued" and service.api.job(job).progress.load_seconds
    )
    Path("data/some.csv").unlink()
    Path("data/some.csv").symlink_to(Path("secret.csv").resolve())
    assert service.api.finish(job).predictions.rows == 1
