import os
import re
import socket
import subprocess
import threading
import time
from pathlib import Path

import millrace
import numpy as np
import pytest
from program import PROGRAM, run

TOKEN = "a-token-for-this-test-alone"
QUICK = {"fanout": [3, 3], "hidden": 8, "batch_size": 64}


class Server:
    def __init__(self, env):
        self.address, self.env = "127.0.0.1:0", env
        self.start()

    def start(self):
        with Path("log").open("w") as log:
            command = [PROGRAM, "serve", "--listen", self.address]
            self.process = subprocess.Popen(command, stderr=log, env=self.env)
        while not (found := re.search(r"serving jobs on ([\d.:]+\d)", Path("log").read_text())):
            assert self.process.poll() is None, Path("log").read_text()
            time.sleep(0.02)
        self.address = found[1]

    def stop(self):
        self.process.terminate()
        self.process.wait()


@pytest.fixture
def server(monkeypatch):
    run("dataset", "generate", "graph", "--nodes", 1000, "--features", 8)
    started = Server({"MILLRACE_TOKEN": TOKEN})
    monkeypatch.setenv("MILLRACE_SERVER", started.address)
    monkeypatch.setenv("MILLRACE_TOKEN", TOKEN)
    yield started
    started.stop()


@pytest.fixture
def client(server):
    with millrace.Client() as connected:
        yield connected


def test_cora_goes_from_arrays_to_the_commands_model_and_its_predictions(client, capsys):
    if "MILLRACE_TEST_DATA" not in os.environ:
        pytest.skip("MILLRACE_TEST_DATA does not name a folder of real graphs")
    cora = Path(os.environ["MILLRACE_TEST_DATA"], "cora")

    def read(name, dtype="u4"):
        return np.fromfile(cora / f"{name}.bin", dtype)

    edges = np.stack([read("indices"), np.arange(2708).repeat(np.diff(read("indptr")))])
    splits = {name: read(f"{name}_set") for name in ("train", "valid", "test")}
    features, once = read("feat", "f4").reshape(2708, -1), edges[:, edges[0] < edges[1]]
    folder = millrace.write_dataset(
        "cora", once, features, read("label", "i8"), undirected=True, **splits
    )
    options = {"model": "gcn", "lr": 0.01, "epochs": np.int64(60), "threads": 1, "device": "cpu"}
    job = client.watch(client.submit(folder, **options))
    assert job.model.test_accuracy > 0.78
    assert "100%" in capsys.readouterr().err
    assert Path("run/model.safetensors") in client.download(job, "run")
    run(
        "train", folder, *(f"--{name}={value}" for name, value in options.items()), "--out", "local"
    )
    assert (
        Path("run/model.safetensors").read_bytes() == Path("local/model.safetensors").read_bytes()
    )
    with pytest.raises(FileExistsError):
        client.download(job, "local")

    client.download(client.watch(client.predict(job)), "classes")
    ids, classes = np.loadtxt("classes/predictions.csv", str, delimiter=",", skiprows=1).T[:2]
    assert ids.astype(int).tolist() == list(range(2708))
    right = np.char.strip(classes, '"').astype(int) == read("label", "i8")
    assert right[splits["test"]].mean() == pytest.approx(job.model.test_accuracy, abs=0.01)
    np.save("some.npy", [7, 3])
    some = client.predict(Path("run"), dataset=folder, nodes="some.npy", output="raw", format="npy")
    client.download(client.watch(some, progress=False), "some")
    assert np.load("some/predictions.npy").shape == (2, 7)
    with pytest.raises(TypeError, match="Did you mean output"):
        client.predict(job, outputs="raw")
    with pytest.raises(TypeError, match="path of a file"):
        client.predict(job, nodes=[7, 3])


def test_a_watch_outlasts_a_restart_and_ends_with_a_cancellation(server, client):
    job = client.submit("graph", epochs=1_000_000, request_id="once", **QUICK)

    def restart_and_cancel():
        with millrace.Client() as other:
            server.stop()
            server.start()
            while other.get(job).progress.steps == 0:
                time.sleep(0.02)
            other.cancel(job)

    thread = threading.Timer(0.3, restart_and_cancel)
    thread.start()
    with pytest.raises(millrace.JobError, match="was cancelled"):
        client.watch(job.id, progress=False)
    thread.join()
    assert client.submit("graph", epochs=1_000_000, request_id="once", **QUICK).id == job.id
    assert client.download(job, "run", "model.safetensors")[0].stat().st_size > 0


def test_each_fault_says_what_is_wrong(client):
    with pytest.raises(TypeError, match="Did you mean batch_size"):
        client.submit("graph", batchsize=3)
    with pytest.raises(ValueError, match=r"hidden cannot be 1\.5"):
        client.submit("graph", hidden=1.5)
    with pytest.raises(millrace.ServerError, match="--dropout is 2"):
        client.submit("graph", dropout=2)
    with pytest.raises(millrace.JobError, match="diverged") as failed:
        client.watch(client.submit("graph", lr=1e30, **QUICK), progress=False)
    with pytest.raises(millrace.ServerError, match="no artifact"):
        client.download(failed.value.job, "run", ["result.json", "absent"])
    assert not list(Path().glob("run*"))
    with pytest.raises(millrace.ServerError) as refused:
        millrace.Client(token="another")
    assert refused.value.code == "UNAUTHENTICATED"
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(millrace.ServerError, match="no server answers"):
            millrace.Client(f"127.0.0.1:{unused.getsockname()[1]}")


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
def test_a_dataset_has_the_bytes_that_import_writes(task, undirected):
    random = np.random.default_rng(0)
    edges, weights = random.integers(30, size=(2, 200)), random.random(200).astype("f4")
    x, mask = np.asfortranarray(random.random((30, 3)).astype("f2")), random.random(30) < 0.5
    y = random.integers(-1, 3, 30) if task == "classification" else random.integers(2, size=(30, 2))
    mask &= y.reshape(30, -1)[:, 0] >= 0
    np.savez("graph.npz", edge_index=edges, edge_weight=weights, x=x, y=y, train_mask=mask)
    flags = ["--task", task, "--unlabelled=-1", *["--undirected"] * undirected]
    run("dataset", "import", "graph.npz", "theirs", *flags)
    ours = millrace.write_dataset(
        "ours", edges, x, y, train=mask, weights=weights, task=task, undirected=undirected
    )
    assert len(list(ours.glob("*.bin"))) == 8
    for file in (*ours.glob("*.bin"), ours / "meta.txt"):
        assert file.read_bytes() == Path("theirs", file.name).read_bytes(), file.name
    run("dataset", "check", ours)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"edges": [[0, 1], [1, 2], [2, 0]]}, r"edges\.T"),
        ({"edges": [[1], [3]]}, "ids from 1 to 3"),
        ({"features": [[0], [np.inf], [1]]}, "inf at row 1, column 0"),
        ({"labels": [0.5, 1, 0]}, "regression"),
        ({"labels": [-1, 1, 1]}, "negative classes"),
        ({"labels": np.eye(3)}, "argmax"),
        ({"train": np.ones((3, 2), bool)}, "pass one"),
        ({"edges": [(0, 1), (2, 0)]}, "list of pairs"),
        ({"class_names": {"ok": 1, "fraud": 0}}, "must be a list"),
        ({"valid": [0]}, "train has no labelled node"),
        ({"train": [0, 1], "test": [1, 2]}, "test shares 1 of its nodes with train, such as 1"),
        ({"train": [0], "valid": [2], "test": [2]}, "test shares 1 of its nodes with valid"),
        ({"features": np.eye(30), "labels": np.arange(30)}, "30 classes for 30 nodes"),
    ],
)
def test_wrong_arrays_are_refused_and_leave_nothing(change, cause):
    sound = {"edges": [[0], [1]], "features": np.eye(3), "labels": [0, 1, 0]}
    with pytest.raises(ValueError, match=cause):
        millrace.write_dataset("out", **sound | change)
    assert not list(Path().iterdir())


def test_masked_labels_are_none_and_the_current_folder_stays_where_it_is():
    labels = np.ma.array([0, 1, 1], mask=[False, False, True])
    with pytest.warns(UserWarning, match="test has 1 unlabelled"):
        millrace.write_dataset(
            ".", [[0], [1]], np.eye(3), labels, train={0, 1}, test=[2], undirected=np.True_
        )
    assert np.fromfile("label.bin", "i8").tolist() == [0, 1, -1]
    assert all(path.is_file() for path in Path().iterdir())


def test_the_owners_client_finds_the_token_that_a_server_makes(tmp_path, monkeypatch):
    monkeypatch.delenv("MILLRACE_TOKEN", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    run("dataset", "generate", "graph", "--nodes", 1000, "--features", 8)
    server = Server({"HOME": str(tmp_path)})
    try:
        with millrace.Client(server.address) as client:
            job = client.submit("graph", epochs=1, no_eval=True, **QUICK)
            server.stop()
            server.start()
            assert client.watch(job, progress=False).model.steps > 0
        monkeypatch.setenv("HOME", str(tmp_path / "another"))
        with pytest.raises(millrace.ServerError, match="lacks the server's token"):
            millrace.Client(server.address)
    finally:
        server.stop()


def test_a_token_goes_to_another_host_in_clear_text_only_if_the_user_says_so():
    with pytest.raises(ValueError, match="plaintext=True"):
        millrace.Client("0.0.0.0:1", token=TOKEN)


@pytest.mark.filterwarnings("ignore:the model does not beat")
def test_jobs_are_listed_newest_first_and_by_state(client):
    done = client.watch(client.submit("graph", epochs=1, **QUICK), progress=False)
    stopped = client.cancel(client.submit("graph", epochs=100_000, **QUICK))
    assert [job.id for job in client.jobs()] == [stopped.id, done.id]
    assert [job.id for job in client.jobs("succeeded", "FAILED")] == [done.id]
    with pytest.raises(ValueError, match="cancelled"):
        client.jobs("canceled")
