"""An acknowledged job is never lost."""

import json
import os
import re
import resource
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import grpc
import harness
import pytest
from harness import (
    SMALL,
    assert_as_if_unbroken,
    checkpoints,
    files_but_curves,
    history,
    living_in_session,
    millrace,
    model_bytes,
    train,
    wait_for,
)
from imports import write
from service import flood
from service_api import state_of
from serving import ENDLESS, QUICK, refusal


def wait_until_resumed(service, job):
    """Until it has ended an epoch after starting from a checkpoint."""
    wait_for(lambda: re.search(r"resumed (?s:.*)epoch ", service.log_of(job)))


def test_a_sigkill_in_a_flood_of_submissions_loses_and_doubles_none(serve):
    result = flood(serve(), None, count=1500, clients=32)
    assert result.retried > 0
    assert (len(result.stored), result.lost, result.doubled) == (1500, 0, 0)


@pytest.mark.parametrize("victim", ["coordinator", "node"])
def test_a_job_outlives_a_killed_service_with_the_same_weights_and_a_watch_goes_on(
    serve, graph, victim
):
    service = serve()
    job, behind = service.submit(**ENDLESS, checkpoint_steps=8), service.submit()
    folder = service.state / "jobs" / job
    watch = service.background("millrace", "watch", job)
    wait_for(lambda: len(checkpoints(folder)) == 3 and "epoch " in watch.log.read_text())
    os.kill(service.pid(victim), signal.SIGKILL)
    wait_for(lambda: re.search(r"resumed (?s:.*)epoch ", watch.log.read_text()))
    service.run("cancel", job)
    assert watch.wait(60) == 1
    shown = watch.log.read_text()
    assert len(re.findall(r"epoch +1/", shown)) == 1
    assert {"node": "its node, first, was lost", "coordinator": "was restarted"}[victim] in shown
    assert_as_if_unbroken(folder, graph, *SMALL, "--threads", 2)
    assert history(folder) == history("unbroken")[: len(history(folder))]
    assert len(checkpoints(folder)) == 3
    ended = service.api.job(job)
    assert ended.restarts == 1
    assert service.api.finish(behind).start_time.ToDatetime() >= ended.end_time.ToDatetime()
    assert os.listdir(service.state / "node") == []


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGTERM), (os.killpg, signal.SIGKILL)],
)
def test_a_stopped_service_starts_again_where_its_queue_was(serve, send, number):
    service = serve()
    done = service.submit()
    running, queued, cancelled = (service.submit(**ENDLESS) for _ in range(3))
    service.api.CancelJob(job_id=cancelled)
    service.wait_until_training(running)
    before, model = service.api.job(done), service.model(done)
    send(service.process.pid, number)
    assert service.process.wait(30) == (0 if number == signal.SIGTERM else -number)
    wait_for(lambda: not living_in_session(service.process.pid))

    service = serve()
    assert (service.api.job(done), service.model(done)) == (before, model)
    assert service.wait_until_training(running).restarts == 1
    assert [service.state_of(job) for job in (queued, cancelled)] == ["queued", "cancelled"]


@pytest.mark.parametrize(
    ("victim", "number"), [("serve", signal.SIGTERM), ("coordinator", signal.SIGKILL)]
)
def test_a_drain_or_a_lost_coordinator_costs_no_step(serve, victim, number):
    service = serve()
    job = service.submit(**ENDLESS, checkpoint_seconds=1000)
    steps = service.wait_until_training(job).progress.steps
    os.kill(service.process.pid if victim == "serve" else service.pid(victim), number)
    if victim == "serve":
        assert service.process.wait(30) == 0
        service = serve()
    else:
        wait_for(lambda: service.log.count("serving jobs on") == 2)
    resumed = wait_for(lambda: re.search(r"resumed .* step ([\d,]+)", service.log_of(job)))
    assert int(resumed[1].replace(",", "")) >= steps
    assert service.api.job(job).faults == 0


def test_an_idle_node_does_not_take_a_job_whose_own_node_has_yet_to_hand_it_in(serve):
    service = serve()
    job = service.submit(**ENDLESS, checkpoint_seconds=1000)
    steps = service.wait_until_training(job).progress.steps
    idle, own = service.add_node("idle", "--state", "idle"), service.pid("node")
    os.kill(own, signal.SIGSTOP)
    os.kill(service.pid("coordinator"), signal.SIGKILL)
    wait_for(lambda: idle.log.read_text().count("joined as") == 2)
    wait_for(lambda: (service.json("status", job)["waiting_for"] or "").startswith("node first to"))
    os.kill(own, signal.SIGCONT)
    resumed = wait_for(lambda: re.search(r"resumed .* step ([\d,]+)", service.log_of(job)))
    assert int(resumed[1].replace(",", "")) >= steps


def test_a_checkpoint_that_the_coordinator_cannot_store_outlasts_a_drain(serve, tmp_path):
    service = serve("--log-level", "warning", "--memory-limit", "1M")
    node = service.add_node("roomy", "--state", "roomy")
    # The model has 3 MB, and a checkpoint 12.
    limits = 10**7, resource.RLIM_INFINITY
    resource.prlimit(service.pid("coordinator"), resource.RLIMIT_FSIZE, limits)
    job = service.submit(**ENDLESS, fanout=[2, 2, 2], hidden=600, checkpoint_steps=2)
    wait_for(lambda: "a checkpoint is only on its node" in service.log_of(job))
    node.terminate()
    assert node.wait(30) == 0
    kept = re.search(r"newest checkpoints stay on its node, in (\S+)\. ", service.log_of(job))[1]
    assert checkpoints(kept)


def test_a_frozen_node_loses_its_job_and_can_change_nothing_when_it_wakes(serve, graph):
    service = serve("--node-timeout", 1)
    job = service.submit(**ENDLESS, checkpoint_steps=8)
    wait_for(lambda: checkpoints(service.state / "jobs" / job))
    stale = service.pid("node")
    os.kill(stale, signal.SIGSTOP)
    service.add_node("second", "--cores", 1, "--state", "second")
    wait_until_resumed(service, job)
    service.api.CancelJob(job_id=job)
    ended = service.api.finish(job)
    assert (ended.node, ended.lost_nodes, ended.spec.threads) == ("second", 1, 2)
    files = {path: path.stat().st_ino for path in (service.state / "jobs" / job).iterdir()}
    assert os.listdir(service.state / "node") != []
    os.kill(stale, signal.SIGCONT)
    wait_for(lambda: len(service.api.ListNodes().nodes) == 2)
    assert os.listdir(service.state / "node") == []
    assert {path: path.stat().st_ino for path in (service.state / "jobs" / job).iterdir()} == files
    assert service.api.job(job) == ended
    assert_as_if_unbroken(service.state / "jobs" / job, graph, *SMALL, "--threads", 2)


def test_a_damaged_checkpoint_at_the_coordinator_gives_way_to_the_one_before(serve):
    service = serve()
    job = service.submit(**ENDLESS, checkpoint_steps=8)
    wait_for(lambda: len(checkpoints(service.state / "jobs" / job)) == 3)
    service.process.terminate()
    service.process.wait(30)
    *_, before, newest = checkpoints(service.state / "jobs" / job)
    os.truncate(newest, 100)
    service = serve()
    assert f"{newest.name} is damaged" in service.wait_until_training(job).warnings[0]
    assert f"checkpoint of step {int(before.stem.split('-')[1]):,}\n" in service.log_of(job)


def test_when_the_coordinators_state_is_lost_a_nodes_checkpoint_resumes_by_hand(serve, graph):
    service = serve()
    job = service.submit(**ENDLESS, checkpoint_steps=8)
    wait_for(lambda: service.api.job(job).checkpoint_step)
    service.kill()
    wait_for(lambda: not living_in_session(service.process.pid))
    for path in service.state.glob("jobs.db*"):
        path.unlink()
    kept = re.search(r"does not know job \w+. Its checkpoints stay in (\S+)", serve().log)[1]
    steps = int(checkpoints(kept)[-1].stem.split("-")[1]) + 10
    flags = [graph, *SMALL, "--max-steps", steps, "--threads", 2]
    assert model_bytes(train(*flags, "--resume", "--out", kept)) == model_bytes(train(*flags))


def test_a_cancellation_outlives_the_coordinator(serve):
    service = serve()
    job = service.submit(**ENDLESS)
    service.wait_until_training(job)
    os.kill(service.worker(job, "trainer"), signal.SIGSTOP)
    service.api.CancelJob(job_id=job)
    service.kill()
    assert serve().state_of(job) == "cancelled"


def test_an_attempt_that_saves_no_model_leaves_the_last_ones_files_as_they_are(serve):
    service = serve()
    job = service.submit(**ENDLESS, max_restarts=0, keep_checkpoints=0)
    wait_for(lambda: service.api.job(job).progress.epoch > 2)
    service.process.terminate()
    service.process.wait(30)
    folder = service.state / "jobs" / job
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert files_but_curves(folder) == ["history.jsonl", "model.safetensors"]
    service = serve()
    os.kill(service.worker(job, "sampler"), signal.SIGKILL)
    ended = service.api.finish(job)
    assert (ended.progress.steps, ended.HasField("model")) == (0, True)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == files


def test_a_job_that_keeps_losing_its_node_fails_and_the_queue_moves_on(serve):
    service = serve()
    job, behind = service.submit(**ENDLESS, max_restarts=2), service.submit()
    for attempt in range(3):
        wait_for(lambda attempt=attempt: service.api.job(job).restarts == attempt)
        os.kill(service.worker(job, "node"), signal.SIGKILL)
    assert "recovered from 2 faults" in service.api.finish(job).failure.message
    assert service.ending(behind) == "succeeded"


def test_with_no_node_a_job_is_taken_and_checked_when_one_joins(serve):
    service = serve()
    # It cannot start the node again while it is stopped.
    service.process.send_signal(signal.SIGSTOP)
    os.kill(service.pid("node"), signal.SIGKILL)
    wait_for(lambda: not service.api.ListNodes().nodes)
    sound, wrong = service.submit(), service.submit(dataset="no-such")
    assert "not checked yet" in service.api.job(wrong).warnings[0]
    service.wait_until_waiting(sound, "^a node")
    refusal("UNAVAILABLE", service.api.ValidateJob, spec=QUICK)
    service.process.send_signal(signal.SIGCONT)
    assert service.ending(sound) == "succeeded"
    # The node has only just joined, and may have yet to mount the dataset.
    service.wait_until_waiting(wrong, "^a node that can run it. On first: cannot open")
    service.kill()
    assert serve("--dataset-grace", 0).ending(wrong) == "failed"


def test_a_database_that_cannot_be_written_refuses_new_jobs_and_loses_no_old_one(serve):
    service = serve("--log-level", "off")
    job = service.submit(**ENDLESS)
    service.wait_until_training(job)
    coordinator, unlimited = service.pid("coordinator"), resource.RLIM_INFINITY
    resource.prlimit(coordinator, resource.RLIMIT_FSIZE, (0, unlimited))
    with pytest.raises(grpc.RpcError, match="Is its disk full"):
        service.submit()
    wait_for(lambda: "millrace-traine" not in living_in_session(service.process.pid).values())
    resource.prlimit(coordinator, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    wait_for(lambda: service.api.job(job).restarts > 0)
    service.wait_until_training(job)
    assert (service.api.ListJobs().total_size, service.pid("coordinator")) == (1, coordinator)


def test_files_that_the_coordinator_cannot_store_stay_on_the_node(serve):
    service = serve()
    (service.state / "jobs").write_text("in the way")
    message = service.api.finish(service.submit()).failure.message
    kept = Path(message.rsplit(" in ", 1)[1].removesuffix("."))
    assert json.loads((kept / "result.json").read_text())["state"] == "succeeded"
    service.kill()
    serve()
    assert (kept / "model.safetensors").exists()


def test_a_state_folder_that_is_in_use_later_or_damaged_is_refused_and_left_as_it_is(serve):
    service = serve()
    command = ["serve", "--listen", "127.0.0.1:0", "--state", service.state]
    assert "another coordinator is using" in millrace(*command, status=2).stderr
    service.kill()
    wait_for(lambda: not living_in_session(service.process.pid))
    path = service.state / "jobs.db"
    with closing(sqlite3.connect(path)) as database:
        settings = [database.execute(f"PRAGMA {name}") for name in ("journal_mode", "user_version")]
        assert [setting.fetchall() for setting in settings] == [[("wal",)], [(1,)]]
        database.execute("PRAGMA user_version = 2")
    for content, status, cause in [
        (path.read_bytes(), 2, "schema version 2, and this release reads up to 1"),
        (b"not a database" * 100, 1, "is damaged"),
    ]:
        path.write_bytes(content)
        assert cause in millrace(*command, status=status).stderr
        assert path.read_bytes() == content


def test_a_backup_of_a_running_service_restores_its_models_and_its_running_job(serve, tmp_path):
    service, state, backup = serve(), tmp_path / "state", tmp_path / "backup"
    done = service.api.finish(service.submit()).id
    running = service.submit(**ENDLESS, checkpoint_steps=100, keep_checkpoints=1000)
    wait_for(lambda: list((state / "jobs" / running).glob("*.ckpt")))
    assert "has 2 jobs" in millrace("backup", backup, "--state", state).stdout
    assert sorted(os.listdir(backup)) == ["jobs", "jobs.db"]
    assert "already exists" in millrace("backup", backup, "--state", state, status=2).stderr
    model = service.model(done)
    service.close()
    state.rename(tmp_path / "lost")
    restored = serve("--state", backup)
    assert restored.model(done) == model
    assert Path(restored.json("status", done)["model"]).read_bytes() == model
    wait_for(lambda: "from the checkpoint of step" in restored.log_of(running))
    restored.run("cancel", running)
    assert restored.json("predict", done, "--submit", "--wait")["state"] == "succeeded"
    assert not state.exists()


def test_a_job_waits_for_room_on_a_full_disk_and_says_so(serve, tmp_path, monkeypatch):
    state = tmp_path / "state"
    state.mkdir()
    mounted = f'mount -t tmpfs -o size=24m tmpfs {state} && exec {harness.MILLRACE} "$@"'
    words = "unshare --map-root-user --mount sh -c"
    if subprocess.run([*words.split(), "true"], capture_output=True).returncode != 0:
        pytest.skip("this host allows no mount namespace")
    script = write("in-tmpfs", f"#!/bin/sh\nexec {words} '{mounted}' sh \"$@\"")
    script.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setattr(harness, "MILLRACE", script.resolve())
        service = serve()
    filler = Path(f"/proc/{service.process.pid}/root{state}/filler")
    small = service.api.finish(service.submit()).id
    job = service.submit(fanout=[2, 2, 2], hidden=400, epochs=6)
    trainer = service.worker(job, "trainer")
    os.kill(trainer, signal.SIGSTOP)
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(24 << 20))
    os.kill(trainer, signal.SIGCONT)
    service.wait_until_waiting(job, "^room")
    assert "steps/s" not in service.run("jobs").stdout
    service.run("delete", small)
    os.truncate(filler, filler.stat().st_size - 500_000)  # Enough to start, and not to save.
    service.wait_until_waiting(job, "^room on a disk: .*No space left")
    filler.unlink()
    ended = service.api.finish(job)
    assert (state_of(ended), ended.faults) == ("succeeded", 0)


def test_an_upload_that_fails_is_tried_again(serve):
    service = serve()
    (service.state / "jobs").write_text("in the way")
    stopped = service.submit()
    service.wait_until_waiting(stopped, "take its files")
    service.run("cancel", stopped)
    kept = re.search(r"They are on its node, in (\S+)\.", service.run("status", stopped).stdout)[1]
    assert Path(kept, "model.safetensors").exists()
    job = service.submit()
    service.wait_until_waiting(job, "take its files")
    (service.state / "jobs").unlink()
    assert (service.ending(job), bool(service.model(job))) == ("succeeded", True)


def test_stop_seconds_is_how_long_a_drain_waits_for_a_slow_batch(serve):
    service = serve("--stop-seconds", 1)
    job = service.submit(**ENDLESS)
    service.wait_until_training(job)
    os.kill(service.worker(job, "trainer"), signal.SIGSTOP)
    service.process.terminate()
    assert service.process.wait(8) == 0
    assert "did not stop in time" in serve().log_of(job)
