"""`millrace train` outlives its processes, and ends with the same weights."""

import ctypes
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from chaos import JOBS, run_chaos
from harness import (
    FOREVER,
    SMALL,
    assert_as_if_unbroken,
    checkpoints,
    history,
    living_in_session,
    train,
    wait_for,
)

# The jobs are endless, so no fault can come too late. Each is stopped once it has recovered.
FLAGS = [*SMALL, "--samplers", 2, "--trainers", 2]


def first_epochs(job):
    return len(re.findall(r"^epoch +1/", job.log, re.M))


def test_a_dead_sampler_is_replaced_and_no_trainer_notices(graph, start):
    job = start(graph, *FLAGS, *FOREVER)
    job.wait_until_training()
    trainer = job.pid("trainer 0")
    pids = [job.signal("sampler 1", sent) for sent in (signal.SIGKILL, signal.SIGSEGV)]
    job.wait_for_another_epoch()
    assert (job.interrupt()["restarts"], job.pid("trainer 0")) == (2, trainer)
    assert f"sampler 1 (pid {pids[1]}) was killed by SIGSEGV. It is replaced." in job.log
    assert_as_if_unbroken(job.out, graph, *FLAGS)
    assert history(job.out) == history("unbroken")[: len(history(job.out))]


@pytest.mark.parametrize(
    ("victim", "number", "cause"),
    [
        ("trainer 0", signal.SIGKILL, "was killed by SIGKILL"),
        ("trainer 1", signal.SIGKILL, "was killed by SIGKILL"),
        ("trainer 1", signal.SIGSTOP, "hung: it did not run"),
        ("node", signal.SIGKILL, "was killed by SIGKILL"),
        ("coordinator", signal.SIGKILL, "was killed by SIGKILL"),
    ],
)
def test_the_job_goes_on_from_a_checkpoint_to_the_same_weights(graph, start, victim, number, cause):
    job = start(graph, *FLAGS, *FOREVER, "--checkpoint-steps", 10, "--stall-seconds", 2)
    wait_for(lambda: checkpoints(job.out))
    pid = job.signal(victim, number)
    job.wait_for_line(rf"^restart .*{victim} \(pid {pid}\) {cause}(?s:.*)^resumed (?s:.*)^epoch ")
    assert (job.interrupt()["restarts"], first_epochs(job)) == (1, 1)
    assert_as_if_unbroken(job.out, graph, *FLAGS)
    epochs = [line["epoch"] for line in history(job.out)]
    assert epochs == list(range(1, len(epochs) + 1))
    job.assert_nothing_left()


def test_with_no_checkpoint_yet_it_starts_over_and_not_from_an_earlier_runs(graph, start):
    train(graph, *SMALL, "--epochs", 1, "--out", "earlier")
    never = ["--checkpoint-seconds", 1000]
    job = start(graph, *FLAGS, *FOREVER, *never, "--overwrite", earlier=Path("earlier"))
    job.wait_until_training()
    job.signal("trainer 0", signal.SIGKILL)
    wait_for(lambda: first_epochs(job) == 2)
    job.interrupt()
    assert "resumed" not in job.log
    assert_as_if_unbroken(job.out, graph, *FLAGS)


def test_a_worker_that_still_reports_and_does_no_work_is_found(graph, start):
    job = start(graph, *SMALL, *FOREVER, "--stall-seconds", 1, "--samplers", 1)
    ptrace, seize, interrupt = ctypes.CDLL(None).ptrace, 0x4206, 0x4207

    def named_after_stopping_its_main_thread():
        """The stop may find it waiting, or holding a lock that its reports need."""
        job.wait_for_line(r"^epoch(?![\s\S]*^restart)")
        pid = job.pid("trainer 0")
        if ptrace(seize, pid, None, None) != 0:
            pytest.skip("ptrace is not allowed")
        ptrace(interrupt, pid, None, None)
        while os.WIFSTOPPED(os.waitpid(pid, 0)[1]):
            continue
        wait_for(lambda: job.pid("trainer 0") != pid)
        return f"(pid {pid}) hung: it made no progress" in job.log

    assert any(named_after_stopping_its_main_thread() for _ in range(9))


def test_a_pause_of_the_whole_job_is_no_hang(graph, start):
    job = start(graph, *FLAGS, *FOREVER, "--stall-seconds", 2)
    job.wait_until_training()
    os.killpg(job.process.pid, signal.SIGSTOP)
    time.sleep(3)  # The pause itself, which must outlast --stall-seconds.
    os.killpg(job.process.pid, signal.SIGCONT)
    for _ in range(20):
        job.wait_for_another_epoch()
    assert job.interrupt()["restarts"] == 0


def test_restarts_are_bounded_over_all_kinds_of_death(graph, start):
    job = start(graph, *SMALL, *FOREVER, "--max-restarts", 3)
    job.wait_until_training()
    first_trainer = job.pid("trainer 0")
    for victim in ("sampler 0", "node"):
        job.signal(victim, signal.SIGKILL)
    wait_for(lambda: job.pid("trainer 0") != first_trainer)
    for _ in range(2):
        job.signal("trainer 0", signal.SIGKILL)
    result = job.finish(1, within=60)
    assert re.match(r"trainer 0 .* SIGKILL.\n.*3 faults, and --max-restarts", result["error"])
    assert result["restarts"] == 3
    job.assert_nothing_left()


def test_a_crash_that_keeps_coming_before_any_checkpoint_fails_the_job(graph, start):
    job = start(graph, *SMALL, *FOREVER)
    for _ in range(3):
        job.signal("trainer 0", signal.SIGSEGV)
    assert "SIGSEGV.\nThat makes 3 such faults" in job.finish(1, within=60)["error"]


def test_a_kill_by_the_kernel_for_lack_of_memory_is_named(graph, start, tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("it needs a mount namespace")
    # In the job's own mount namespace, a folder stands in for the kernel's count of such kills.
    events = tmp_path / "cgroup" / "memory.events"
    events.parent.mkdir()
    events.write_text("oom_kill 4\n")
    mount = f'mount --bind {events.parent} /sys/fs/cgroup && exec "$@"'
    job = start(graph, *SMALL, *FOREVER, wrapper=["unshare", "--mount", "sh", "-c", mount, "sh"])
    job.wait_until_training()
    job.signal("sampler 0", signal.SIGKILL)
    assert "lack of memory" not in job.log
    events.write_text("oom_kill 5\n")
    pid = job.signal("trainer 0", signal.SIGKILL)
    assert f"(pid {pid}) was killed by the kernel, for lack of memory" in job.log


def test_a_worker_that_dies_while_it_is_timed_is_timed_again(graph, start):
    job = start(graph, *SMALL, *FOREVER, "--samplers", "auto")

    def trial_trainer():
        found = living_in_session(job.process.pid).items()
        return next((pid for pid, name in found if name == "millrace-traine"), None)

    os.kill(wait_for(trial_trainer), signal.SIGKILL)
    job.wait_until_training()
    assert job.interrupt()["restarts"] == 1


def test_a_short_chaos_run(tmp_path):
    chaos = run_chaos(tmp_path, faults=16, seed=0)
    assert chaos.outcomes.total() >= len(JOBS)
    assert chaos.outcomes["identical byte for byte"] >= len(JOBS) - 1
