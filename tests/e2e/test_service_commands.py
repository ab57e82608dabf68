"""The commands that are clients of a server, and job files."""

import json
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from harness import FOREVER, SMALL, millrace, model_bytes, train, wait_for
from imports import write
from service_api import message

QUICK = [*SMALL, "--epochs", 2, "--threads", 2]


def test_submit_with_wait_and_out_is_train_on_the_server(serve, graph):
    service = serve()
    local = train(graph, *QUICK)
    remote = service.json("submit", "data/graph", *QUICK, "--wait", "--out", "copy")
    assert Path(remote["model"]).parent == Path("copy").resolve()
    assert model_bytes(remote) == model_bytes(local)
    assert remote.keys() > local.keys()
    for key in ("state", "steps", "valid_accuracy", "test_accuracy", "edges_per_batch"):
        assert remote[key] == local[key]
    job = remote["job_id"]
    others = ["fetch", job, "--out", Path(local["model"]).parent]
    assert "already holds a run" in service.run(*others, status=2).stderr
    assert len(service.json(*others, "--overwrite")["files"]) == 6
    assert "--out needs --wait" in service.json("submit", "graph", "--out", "x", status=2)["error"]
    assert service.json("submit", "graph", "--dry-run")["state"] == "planned"
    failed = service.json("submit", "graph", *QUICK, "--lr", 1e30, "--wait", status=1)
    assert "Lower --lr" in failed["error"]
    assert service.json("jobs")["total"] == 2


def test_a_script_with_a_request_id_can_be_run_again_even_after_its_link_has_moved(serve):
    service = serve()
    latest = service.root / "latest"
    latest.symlink_to("graph")
    script = ["submit", latest, *QUICK, "--request-id", "nightly", "--wait", "--out", "copy"]
    first = service.json(*script)
    latest.unlink()
    latest.symlink_to(".")
    assert service.json(*script) == first


def test_the_tables_and_the_json_tell_the_same(serve):
    service = serve()
    running = service.run("submit", "graph", *SMALL, *FOREVER, "--name", "é {0}").stdout.strip()
    again = ["submit", "graph", *QUICK, "--request-id", "nightly"]
    queued = service.json(*again)["job_id"]
    assert service.run(*again).stdout == queued + "\n"
    service.wait_until_training(running)
    service.wait_until_waiting(queued, "cores")
    table = service.run("jobs").stdout.splitlines()
    assert re.match(rf"{queued} +- +graph +queued .* waits for 2 cores", table[1])
    assert re.match(rf"{running} +é \{{0\}} +graph +running +first .* step", table[2])
    (listed,) = service.json("jobs", "--state", "Running,failed")["jobs"]
    assert (listed["job_id"], listed["name"], listed["end_time"]) == (running, "é {0}", None)
    assert "newest 1 of 2 jobs" in service.run("jobs", "--limit", 1).stderr
    assert service.json("status", queued)["waiting_for"] in service.run("status", queued).stdout
    assert re.search(r"first +ready +1 +2 of 2 .* graph \(", service.run("nodes").stdout)
    assert service.json("nodes")["nodes"][0]["job_ids"] == [running]

    assert "Nothing was deleted" in service.run("delete", queued, status=2).stderr
    assert "no job" in service.json("cancel", running, "typo", status=2)["error"]
    stopped = service.json("cancel", running, queued)["jobs"]
    assert [(job["state"], job["node"]) for job in stopped] == [
        ("cancelled", None),
        ("cancelled", "first"),
    ]
    assert "was cancelled" in service.run("watch", running, status=1).stderr
    assert "has left no files" in service.run("fetch", queued, status=2).stderr
    assert service.json("delete", queued)["deleted"] == [queued]


def test_ctrl_c_ends_the_watch_and_not_the_job(serve):
    service = serve()
    client = service.background("millrace", "submit", "graph", *SMALL, *FOREVER, "--wait")
    wait_for(lambda: "\nepoch" in client.log.read_text())
    client.send_signal(signal.SIGINT)
    assert client.wait(10) == 130
    assert service.state_of(re.search(r"Job (\w+) goes on", client.log.read_text())[1]) == "running"


def test_without_a_server_a_client_says_how_to_get_one():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        error = json.loads(millrace("jobs", "--server", address, "--json", status=1).stdout)[
            "error"
        ]
    assert error.startswith(f"no server answers at {address}. Start one with `millrace serve`")


def test_a_client_and_a_server_of_different_releases_say_so():
    answers = {
        "GetServer": message("GetServerResponse", version="7.0.0").SerializeToString(),
        "ListJobs": b"",
    }
    handlers = {
        name: grpc.unary_unary_rpc_method_handler(lambda *_, answer=answer: answer)
        for name, answer in answers.items()
    }
    server = grpc.server(
        ThreadPoolExecutor(1),
        [grpc.method_handlers_generic_handler("millrace.v1.JobService", handlers)],
    )
    flags = ["--server", f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"]
    server.start()
    try:
        warning = millrace("jobs", *flags).stderr
        assert re.match(r'warning: this client is release [\d.]+, and the server "7.0.0"', warning)
        assert "does not have this call" in millrace("nodes", *flags, status=2).stderr
    finally:
        server.stop(0).wait()


def test_a_node_of_another_release_is_turned_away(serve):
    join = serve("--insecure").api.channel.stream_stream("/millrace.v1.NodeService/Join")
    hello = message("JoinRequest", hello={"version": "7.0.0", "name": "n", "cores": 1})
    with pytest.raises(grpc.RpcError, match=r"7\.0\.0.* must be the same"):
        next(join(iter([hello.SerializeToString()])))


YAML = "# a job\ndataset: GRAPH\nfanout: [4, 3]\nbatch_size: 64\nlr: 0.01\nno_eval: true\nseed: 5\n"
FLAGS = ["--fanout", 4, 3, "--batch-size", 64, "--lr", 0.01, "--no-eval", "--seed", 5]
AS_JSON = {"dataset": "GRAPH", "fanout": [4, 3], "batchSize": "64", "learningRate": 1e-2}
AS_JSON |= {"noEval": True, "seed": 5, "maxSteps": None, "precision": "PRECISION_F32"}


def options(*args):
    return train(*args, "--dry-run", "--out", "out")["options"]


def test_a_job_file_as_people_write_it_means_what_the_flags_mean(graph):
    expected = options(graph, *FLAGS)
    for name, text, encoding in [
        ("job.yaml", YAML, "utf-8"),
        ("JOB.YML", "---\n" + YAML.replace("\n", "\r\n\r\n"), "utf-8-sig"),
        ("job.yaml", YAML.replace("[4, 3]", "4 3").replace("batch_size", "Batch-Size"), "utf-16"),
        ("job.yaml", YAML.replace(" [4, 3]", "\n  - 4\n  - 3").replace("true", "Yes"), "utf-8"),
        ("job.json", json.dumps(AS_JSON, separators=(",", ":")), "utf-8"),
        ("job.json", json.dumps(AS_JSON, indent="\t"), "utf-8"),
    ]:
        Path(name).write_bytes(text.replace("GRAPH", str(graph)).encode(encoding))
        assert options(name) == expected, text
    changed = options(graph, "-f", "job.yaml", "--seed", 0, "--fanout", 2)
    assert changed == expected | {"seed": 0, "fanout": [2]}


def test_a_results_options_are_a_job_file_that_trains_the_same_model(graph):
    first = train(graph, *QUICK, "--feature-dtype", "f16", "--slot-bytes", "1M", "--dropout", 0.1)
    Path("again.json").write_text(json.dumps(first["options"] | {"out": None}))
    again = train("again.json")
    assert model_bytes(again) == model_bytes(first)
    assert (again["plan"]["memory_bytes"], again["warnings"]) == (first["plan"]["memory_bytes"], [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "dataset: g\nbacth_size: 1",
            'line 2: there is no key "bacth_size". Did you mean batch_size?',
        ),
        ('{"epoch": 1}', "Did you mean epochs?"),
        ("server: elsewhere:1", "The keys are the job's flags"),
        ("lr: 1\nlearning_rate: 2", "line 2: learning_rate is set on line 1 too"),
        ("epochs: 1\nepochs: 2", "set on line 1 too"),
        ("epochs: 1.5", 'epochs is "1.5", and must be a whole number'),
        ("lr: 0,01", "must be a number"),
        ("no_eval: maybe", "must be true or false"),
        ("layer_norm: maybe", "must be true or false"),
        ("hidden: [1, 2]", "needs one value"),
        ("fanout: []", "needs a list of values"),
        ("device: tpu", "line 1: --device is"),
        ("epochs: 1", "names no dataset"),
        ("", "must hold keys"),
        ("epochs=1", "must hold keys"),
        ("a: 1\n---\nb: 2", "2 documents"),
        ("fanout: [1,\nepochs: 2", "not YAML or JSON"),
        ("fanout: " + "[" * 30_000, "not YAML or JSON"),
        ("#" * 70_000, "the limit is"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_in_a_job_file_is_named(text, words):
    Path("job.yaml").write_text(text)
    assert words in json.loads(millrace("submit", "job.yaml", "--json", status=2).stdout)["error"]


def test_no_copy_from_a_server_replaces_a_users_own_file(serve):
    service, own = serve(), write("mine/result.json", '{"mine": 1}')
    job = service.api.finish(service.submit()).id
    for command in (["fetch", job], ["submit", "graph", "--wait"]):
        assert "is not from Millrace" in service.run(*command, "--out", "mine", status=2).stderr
    assert (own.read_text(), service.api.ListJobs().total_size) == ('{"mine": 1}', 1)
