"""Who may call a server, where its jobs may go, and how much it takes."""

import fcntl
import os
import resource
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

import harness
import pytest
from harness import BIN, ENV, MILLRACE, SMALL, living_in_session, millrace, wait_for
from imports import write
from service_api import HOME, Api, schema, state_of
from serving import ENDLESS, QUICK, certify, refusal

TOKEN = "c0ffee-and-enough-more-to-be-long"


def test_another_address_needs_a_token_or_insecure(serve):
    everywhere = ["--listen", "0.0.0.0:0"]
    assert "there is no token" in millrace("serve", *everywhere, status=2).stderr
    alone = subprocess.run(
        [BIN / "millrace-coordinator", *everywhere], env=ENV, capture_output=True
    )
    assert (alone.returncode, Path("millrace-state").exists()) == (2, False)
    assert "anybody who can reach" in serve(*everywhere, "--insecure").log


def test_a_server_makes_a_token_that_only_its_owners_clients_find(serve, tmp_path):
    service = serve()
    (file,) = Path(HOME).glob(f".millrace/token-*:{service.api.port}")
    first = file.read_text()
    assert [path.stat().st_mode & 0o777 for path in (file, file.parent)] == [0o600, 0o700]
    refusal("UNAUTHENTICATED", Api(service.address, "").ListJobs)
    stranger = service.env | {"HOME": str(tmp_path)}
    assert "lacks the server's token" in service.run("jobs", env=stranger, status=2).stderr
    service.add_node("second")
    watcher = service.background("millrace", "watch", service.submit(epochs=100))
    wait_for(watcher.log.read_text)
    os.kill(service.pid("coordinator"), signal.SIGKILL)
    assert watcher.wait(60) == 0
    wait_for(lambda: len(service.api.ListNodes().nodes) == 2)
    assert file.read_text() != first
    assert first.strip() not in service.log
    service.process.terminate()
    service.process.wait()
    assert not file.exists()
    assert Api(serve("--insecure").address, "").ListJobs().total_size == 1


def test_a_token_crosses_a_network_in_clear_text_only_if_the_user_says_so():
    env = ENV | {"MILLRACE_TOKEN": TOKEN}
    for command in (
        ["millrace", "serve", "--listen", "0.0.0.0:0"],
        ["millrace", "jobs", "--server", "0.0.0.0:1"],
        ["millrace-node", "--coordinator", "0.0.0.0:1"],
    ):
        done = subprocess.run([BIN / command[0], *command[1:]], env=env, capture_output=True)
        assert (done.returncode, b"--plaintext" in done.stderr) == (2, True)


def test_idle_connections_past_the_limit_of_files_fail_no_job(serve, monkeypatch):
    script = write("limited", f'#!/bin/sh\nulimit -Sn 64 && ulimit -Hn 300 && exec {MILLRACE} "$@"')
    script.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setattr(harness, "MILLRACE", script.resolve())
        service = serve()
    assert resource.prlimit(service.pid("coordinator"), resource.RLIMIT_NOFILE) == (300, 300)
    job = service.submit(epochs=20)
    with ExitStack() as stack:
        for _ in range(320):
            stack.enter_context(socket.create_connection(("127.0.0.1", service.api.port)))
        assert service.ending(job) == "succeeded"
    wait_for(
        lambda: (
            "succeeded"
            in subprocess.run(
                [MILLRACE, "jobs"], env=service.env, capture_output=True, text=True
            ).stdout
        )
    )


def test_a_server_whose_stderr_nobody_reads_goes_on_and_stops(graph):
    read_end, write_end = os.pipe()
    fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, 4096)
    command = [MILLRACE, "serve", "--listen", "127.0.0.1:0", "--data-root", graph.parent]
    with subprocess.Popen(command, env=ENV, stderr=write_end) as server, open(read_end) as log:
        try:
            api = Api(next(line for line in log if "ready for jobs" in line).split()[-1])
            # The server may have written more, so the pipe is filled without waiting for room.
            filler = os.open(f"/proc/self/fd/{write_end}", os.O_WRONLY | os.O_NONBLOCK)
            with open(filler, "wb", buffering=0) as pipe:
                while pipe.write(b"x"):
                    pass
            assert state_of(api.finish(api.SubmitJob(spec=QUICK).job.id)) == "succeeded"
        finally:
            server.terminate()
        assert server.wait(20) == 0
    os.close(write_end)


def test_every_call_and_every_node_needs_the_token_and_nothing_shows_it(serve):
    service = serve("--listen", "0.0.0.0:0", "--plaintext", token=TOKEN)
    for token in ("", TOKEN[:-1], TOKEN.upper()):
        stranger = Api(service.address, token)
        for method in schema().FindServiceByName("millrace.v1.JobService").methods:
            refusal("UNAUTHENTICATED", getattr(stranger, method.name))
        upload = stranger.channel.stream_unary("/millrace.v1.NodeService/Upload")
        refusal("UNAUTHENTICATED", upload, request_iterator=iter([b""]))
    command = [BIN / "millrace-node", "--coordinator", service.address]
    node = subprocess.run(command, env=ENV, capture_output=True, text=True, timeout=60)
    assert (node.returncode, "--token-file" in node.stderr) == (2, True)

    Path("token").write_bytes(b"\xef\xbb\xbf" + TOKEN.encode() + b"\r\n")
    client = ["jobs", "--server", service.address]
    shown = millrace(*client, status=2).stderr + millrace(*client, "--token-file", "token").stderr
    for wrong in (
        [*client, "--token", TOKEN],
        ["--token", TOKEN, *client],
        [*client, "--token-file", TOKEN],
    ):
        shown += millrace(*wrong, status=2).stderr
    second = service.add_node("second")
    job = service.submit(**ENDLESS)
    service.wait_until_training(job)
    for pid in living_in_session(service.process.pid):
        shown += Path(f"/proc/{pid}/cmdline").read_text()
    assert TOKEN not in Path(f"/proc/{service.worker(job, 'trainer')}/environ").read_text()
    shown += service.log + second.log.read_text() + service.run("logs", job).stdout
    assert TOKEN not in shown


def test_the_variable_that_names_a_token_file_locks_a_server_and_does_not_disturb_train(
    serve, graph, monkeypatch
):
    Path("token").write_text(TOKEN)
    monkeypatch.setitem(ENV, "MILLRACE_TOKEN_FILE", "token")
    service = serve()
    refusal("UNAUTHENTICATED", service.api.ListJobs)
    service.run("jobs")
    millrace("train", graph, "--dry-run")


def test_idle_streams_of_reflection_cannot_take_the_servers_threads(serve):
    service = serve(token=TOKEN)
    stranger, done = Api(service.address), threading.Event()
    method = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
    try:
        streams = [
            stranger.channel.stream_stream(method)(iter(done.wait, True)) for _ in range(100)
        ]
        wait_for(lambda: sum(stream.done() for stream in streams) >= 100 - 64)
        assert not all(stream.done() for stream in streams)
        assert service.api.ListJobs().total_size == 0
    finally:
        done.set()
        stranger.channel.close()


@pytest.mark.parametrize("mutual", [False, True])
def test_tls_and_mutual_tls_admit_only_whom_they_should(serve, mutual):
    certify("ca")
    own, member, stranger = certify("server", "ca"), certify("member", "ca"), certify("stranger")
    service = serve(*own, *(["--tls-client-ca", "ca.pem"] if mutual else []))
    trust = ["--tls-ca", "ca.pem", "--tls-server-name", "server"]
    for wrong in (
        [],
        ["--tls"],
        trust[:2] + member,
        ["--tls-ca", "stranger.pem", *trust[2:], *member],
    ):
        assert "TLS" in service.run("jobs", *wrong, status=1).stderr
    for identity in ([], stranger):
        service.run("jobs", *trust, *identity, status=1 if mutual else 0)
    service.add_node("another", *trust, *member)
    assert (
        service.json("submit", "graph", *SMALL, "--epochs", 1, "--wait", *trust, *member)["node"]
        == "another"
    )
    mixed = ["serve", "--listen", "127.0.0.1:0", *own[:2], *member[2:]]
    assert "is not the key of" in millrace(*mixed, status=2).stderr
    assert "PEM" in service.run("jobs", "--tls-ca", "server.key", status=2).stderr


def test_no_path_leads_out_of_the_data_root(serve, graph, tmp_path):
    service = serve()
    root, api = service.root, service.api
    outside = shutil.copytree(graph, tmp_path / "data-beside")
    (root / "link").symlink_to(outside)
    (root / "alias").symlink_to("graph")
    paths = [
        outside,
        "../data-beside",
        "graph/../../data-beside",
        "link",
        "none/../link",
        "/",
        "/no/such",
    ]
    for path in paths:
        for call in (api.SubmitJob, api.ValidateJob):
            refusal("PERMISSION_DENIED", call, spec={"dataset": str(path)})
    for path in (root / "graph", "alias", "graph/../graph/", "./graph"):
        assert api.ValidateJob(spec={"dataset": str(path)}).spec.dataset == "graph"

    (outside / "manifest.json").write_text("{}")
    (outside / "cache_by_degree.bin").write_bytes(bytes(4 * 5000))
    ranked = QUICK | {"feature_store": "FEATURE_STORE_MAPPED", "cache_policy": "degree"}
    for name in os.listdir(outside):
        copy = shutil.copytree(graph, root / f"with-{name}")
        (copy / name).unlink(missing_ok=True)
        (copy / name).symlink_to(outside / name)
        assert name in refusal(
            "PERMISSION_DENIED", api.SubmitJob, spec=ranked | {"dataset": copy.name}
        )
    assert api.ListJobs().total_size == 0


def test_a_link_made_while_the_job_waits_leads_nowhere_either(serve, graph):
    service = serve("--dataset-grace", 0)
    swapped = shutil.copytree(graph, service.root / "swapped")
    blocker, job = service.submit(**ENDLESS), service.submit(dataset="swapped")
    (swapped / "feat.bin").unlink()
    (swapped / "feat.bin").symlink_to(graph / "feat.bin")
    service.api.CancelJob(job_id=blocker)
    assert "leads out of the data root" in service.api.finish(job).failure.message


def test_jobs_write_and_artifacts_are_read_only_in_the_state_folder(serve, tmp_path):
    (tmp_path / "state").mkdir(0o755)
    service = serve()
    api = service.api
    for out in (tmp_path / "out", "../out", service.state / "jobs" / "x"):
        refusal("PERMISSION_DENIED", api.SubmitJob, spec=QUICK | {"out_dir": str(out)})
    job = service.submit()
    api.finish(job)
    for name in ("../../jobs.db", "/etc/hostname", "..", ""):
        refusal("INVALID_ARGUMENT", api.ReadArtifact, job_id=job, name=name)
    refusal("NOT_FOUND", api.ReadArtifact, job_id="..", name="jobs.db")
    refusal("NOT_FOUND", api.DeleteJob, job_id="' OR ''='")
    assert sorted(os.listdir(tmp_path)) == ["data", "serve.log", "state"]
    assert not any(path.stat().st_mode & 0o077 for path in service.state.rglob("*"))


def test_absurd_specs_are_refused_with_the_limit_and_so_is_a_job_past_the_queues(serve):
    service = serve("--max-queued", 2)
    for change, code, words in [
        ({"queue_slots": 10**9}, "INVALID_ARGUMENT", "4,096"),
        ({"fanout": [10**6] * 10}, "INVALID_ARGUMENT", "100,000"),
        ({"fanout": [1] * 100_000}, "INVALID_ARGUMENT", "16,384"),
        ({"learning_rate": float("nan")}, "INVALID_ARGUMENT", "finite"),
        ({"dropout": float("nan")}, "INVALID_ARGUMENT", "below 1"),
        ({"display_name": "\x1b[2J"}, "INVALID_ARGUMENT", "control characters"),
        ({"dataset": "a\0b"}, "INVALID_ARGUMENT", "control characters"),
        ({"dataset": "é/" * 1300}, "INVALID_ARGUMENT", "cannot open"),
        ({"dataset": ""}, "INVALID_ARGUMENT", "no dataset"),
        ({"dataset": "x" * 2**21}, "RESOURCE_EXHAUSTED", "larger than max"),
        ({"queue_slots": 4096, "slot_bytes": 2**33}, "RESOURCE_EXHAUSTED", "--queue-slots"),
        ({"device": "DEVICE_CUDA"}, "INVALID_ARGUMENT", "--device is cuda"),
    ]:
        assert words in refusal(code, service.api.SubmitJob, spec=QUICK | change)
    service.wait_until_training(service.submit(**ENDLESS))
    first = service.api.SubmitJob(spec=QUICK, request_id="r").job.id
    service.submit()
    assert "--max-queued" in refusal("RESOURCE_EXHAUSTED", service.api.SubmitJob, spec=QUICK)
    assert service.api.SubmitJob(spec=QUICK, request_id="r").job.id == first
