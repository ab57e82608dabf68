"""What the loaders' processes and memory do when things go wrong."""

import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import millrace
import numpy as np
import pytest
from processes import descendants, eventually, running, segments

X = np.random.default_rng(0).normal(size=(4000, 256)).astype(np.float32)


@pytest.fixture(autouse=True)
def graph(in_scratch_folder):
    """A batch's features are large enough to stay in their buffer."""
    gc.collect()
    millrace.write_dataset("graph", np.random.default_rng(0).integers(4000, size=(2, 60_000)), X)


def loader(**options):
    return millrace.NeighborLoader("graph", [8, 8], batch_size=100, shuffle=True, **options)


def shared_batches():
    return Path("/proc/self/maps").read_text().count("memfd:millrace-batch")


def test_kept_batches_stay_valid_and_hold_few_buffers():
    with loader() as batches:
        kept = [(batch.x[5:], batch.n_id[5:]) for _ in range(2) for batch in batches]
    assert descendants() == []
    assert all(np.array_equal(x, X[n_id]) for x, n_id in kept)
    assert 0 < shared_batches() <= 6
    del kept
    assert shared_batches() == 0


def test_a_loop_needs_two_buffers_whatever_ids_it_keeps():
    kept = []
    for batch in loader():
        kept.append(batch.n_id)
        assert not batch.x.flags.owndata
        assert shared_batches() <= 2


@pytest.mark.parametrize(
    ("victim", "number"),
    [
        ("millrace-sample", signal.SIGKILL),
        ("millrace-sample", signal.SIGSTOP),
        ("millrace-gather", signal.SIGKILL),
        ("millrace-loader", signal.SIGKILL),
    ],
)
def test_a_killed_process_is_replaced_and_changes_no_batch(victim, number):
    expected, found = [batch.n_id for batch in loader()], []
    for batch in loader(stall_seconds=0.3):
        if len(found) in (2, 20):
            os.kill(descendants(victim)[0], number)
        assert np.array_equal(batch.x, X[batch.n_id])
        found.append(batch.n_id)
    assert all(np.array_equal(*pair) for pair in zip(found, expected, strict=True))


def test_a_break_or_an_exception_ends_the_epoch_and_dropping_the_loader_ends_the_rest():
    batches = loader(samplers=2)
    for _ in batches:
        eventually(lambda: len(descendants()) == 4)
        break
    eventually(lambda: len(descendants()) == 1)
    with pytest.raises(ZeroDivisionError):
        [1 / 0 for _ in batches]
    eventually(lambda: len(descendants()) == 1)
    del batches, _
    assert (descendants(), shared_batches()) == ([], 0)


SCRIPT = """
import millrace, os, time
batches = millrace.NeighborLoader("graph", [8, 8], batch_size=100, samplers=2)
for batch in batches:
    if os.fork() == 0:  # It holds the sockets open.
        os.read(0, 1)
        os._exit(0)
    print(flush=True)
    time.sleep(100)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_python(number):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SCRIPT], **pipes) as script:
        script.stdout.readline()
        eventually(lambda: len(descendants(of=script.pid)) == 4)
        started = set(descendants(of=script.pid))
        script.send_signal(number)
        eventually(lambda: not started & running().keys())


def test_a_host_holds_one_copy_for_as_long_as_any_loader_does():
    first, second = loader(), millrace.LinkNeighborLoader("graph", [2], batch_size=9)
    first.close()
    third = loader(seed=1)
    for kind in ("features", "neighbors"):
        one, other = (segments(pid, kind) for pid in descendants("millrace-loader"))
        assert len(one) == 1
        assert one == other
    for batch in (next(iter(second)), next(iter(third)), next(iter(first))):
        assert np.array_equal(batch.x, X[batch.n_id])


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_fork_has_batches_of_its_own_and_leaves_its_parents_alone():
    batches = loader()
    for step, batch in enumerate(batches):
        if step == 1:
            if (child := os.fork()) == 0:
                del batch
                sound = all(np.array_equal(each.x, X[each.n_id]) for each in batches)
                batches.close()
                os._exit(0 if sound else 1)
            assert os.waitpid(child, 0)[1] == 0
        assert np.array_equal(batch.x, X[batch.n_id])
