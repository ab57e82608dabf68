"""How jobs wait, share a node and its datasets, and keep out of one another's way."""

import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
from harness import SMALL, living_in_session, millrace, model_bytes, scrape, train, wait_for
from serving import ENDLESS, QUICK, refusal, segments


def wide_graph(service, name, seed=0):
    """80 MB of features."""
    flags = ["--nodes", 20_000, "--features", 1000, "--split", "0.01,0,0", "--seed", seed]
    millrace("dataset", "generate", service.root / name, *flags)


def loaded(service):
    """Those of the wide graphs whose features are in memory."""
    (node,) = service.api.ListNodes().nodes
    return {dataset.dataset for dataset in node.datasets if dataset.size_bytes > 80e6}


def test_jobs_run_side_by_side_where_they_fit_and_none_overtakes_one_that_waits(serve):
    service = serve()
    first = service.submit(**ENDLESS, threads=1)
    service.wait_until_training(first)
    large, small = service.submit(**ENDLESS, threads=2), service.submit(**ENDLESS, threads=1)
    beside = service.submit(threads=1)
    service.wait_until_waiting(large, "^2 cores: node first has 1 free, of 2")
    assert service.api.job(beside).waiting_for == "its turn, behind 2 jobs"
    assert service.state_of(small) == "queued"
    service.api.CancelJob(job_id=first)
    service.wait_until_training(large)
    service.api.CancelJob(job_id=large)
    assert service.ending(beside) == "succeeded"
    assert service.state_of(small) == "running"


def test_jobs_share_one_copy_of_a_dataset_which_stays_until_its_files_change(serve):
    service = serve()
    node = service.pid("node")
    jobs = [service.submit(**ENDLESS, threads=1, seed=seed) for seed in range(2)]
    copies = [segments(service.worker(job, "trainer"), "features") for job in jobs]
    assert copies == [segments(node, "features")] * 2
    assert len(copies[0]) == 1
    metrics = f"http://{service.api.ListNodes().nodes[0].metrics_address}/metrics"
    assert scrape(metrics)["millrace_node_segment_bytes{segment=features}"] == 5000 * 20 * 4
    assert scrape(metrics)["millrace_node_jobs"] == 2
    service.run("cancel", *jobs)
    before = service.submit()
    assert service.ending(before) == "succeeded"
    assert segments(node, "features") == copies[0]
    assert scrape(metrics)["millrace_node_unused_dataset_bytes"] > 5000 * 20 * 4

    # In place, with the same size and the same date.
    path = service.root / "graph" / "feat.bin"
    dates = path.stat()
    path.write_bytes((-np.fromfile(path, np.float32)).tobytes())
    os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    after, halved = service.submit(), service.submit(feature_dtype="FEATURE_DTYPE_F16")
    assert service.ending(halved) == "succeeded"
    flags = [path.parent, *SMALL, "--epochs", 2, "--threads", 2]
    assert service.model(before) != service.model(after) == model_bytes(train(*flags))
    assert service.model(halved) == model_bytes(train(*flags, "--feature-dtype", "f16"))
    assert not segments(node, "features") & copies[0]


def test_a_job_waits_for_memory_and_an_unused_dataset_gives_way_only_then(serve):
    service = serve("--memory-limit", "530M")
    for seed, name in enumerate("abcde"):
        wide_graph(service, name, seed)
    first, same = (service.submit(**ENDLESS, dataset="a", threads=1) for _ in range(2))
    service.wait_until_training(same)
    service.run("cancel", same)
    other = service.submit(dataset="b", threads=1, queue_slots=100, slot_bytes=10**6)
    service.wait_until_waiting(other, r"^\d+ MB of memory: node first has \d+ MB free, of 530 MB")
    service.api.CancelJob(job_id=first)
    assert service.ending(other) == "succeeded"
    for name in "cd":
        assert service.ending(service.submit(dataset=name, threads=1)) == "succeeded"
    assert loaded(service) == set("abcd")
    assert service.ending(service.submit(dataset="e", threads=1)) == "succeeded"
    assert len(segments(service.pid("node"), "features")) == 4
    assert loaded(service) == set("bcde")

    huge = QUICK | {"queue_slots": 600, "slot_bytes": 10**6}
    message = refusal("RESOURCE_EXHAUSTED", service.api.SubmitJob, spec=huge)
    assert "there is 530 MB allowed by the node's --memory-limit" in message


def test_a_job_that_fails_or_is_cancelled_in_any_state_frees_all_and_disturbs_no_other(
    serve, graph
):
    service = serve()
    api, node = service.api, service.pid("node")
    # A terabyte of edges, as a hole in a file, takes long to check.
    slow = shutil.copytree(graph, service.root / "slow")
    edges = 2**38
    np.linspace(0, edges, 5001).astype(np.uint64).tofile(slow / "indptr64.bin")
    os.truncate(slow / "indices.bin", 4 * edges)
    meta = re.sub(r"NUM_EDGE\t\d+", f"NUM_EDGE {edges}", (slow / "meta.txt").read_text())
    (slow / "meta.txt").write_text(meta)
    bystander = service.submit(**ENDLESS, threads=1, samplers=1, no_eval=True)
    service.wait_until_training(bystander)

    def held():
        (usage,) = api.ListNodes().nodes
        workers = len(living_in_session(service.process.pid))
        return usage.used_cores, usage.used_memory_bytes, workers, len(segments(node, "queue"))

    alone = held()
    for spec, ready in [
        ({"threads": 2}, lambda job: service.wait_until_waiting(job, "cores")),
        ({"dataset": "slow"}, lambda job: wait_for(lambda: len(segments(node, "offsets")) == 2)),
        ({}, lambda job: service.worker(job, "node")),
        ({}, lambda job: service.worker(job, "sampler")),
        ({}, service.wait_until_training),
    ]:
        job = service.submit(**ENDLESS | {"threads": 1} | spec)
        ready(job)
        api.CancelJob(job_id=job)
        assert (service.ending(job), held()) == ("cancelled", alone)
    (slow / "indices.bin").unlink()

    job = service.submit(**ENDLESS, threads=1, max_restarts=0)
    os.kill(service.worker(job, "trainer"), signal.SIGKILL)
    assert "was killed by SIGKILL" in api.finish(job).failure.message
    assert "Lower --lr" in api.finish(service.submit(threads=1, learning_rate=1e30)).failure.message
    assert held() == alone

    api.CancelJob(job_id=bystander)
    steps = api.finish(bystander).model.steps
    unbroken = train(graph, *SMALL, "--no-eval", "--threads", 1, "--max-steps", steps)
    assert service.model(bystander) == model_bytes(unbroken)
    assert held() == (0, 0, 3, 0)


def test_a_job_waits_for_a_dataset_that_has_gone_and_fails_only_if_it_stays_away(serve, graph):
    service = serve("--dataset-grace", 1)
    for name in ("moved", "removed"):
        shutil.copytree(graph, service.root / name)
    blocker = service.submit(**ENDLESS)
    spared, doomed = service.submit(dataset="moved"), service.submit(dataset="removed")
    (service.root / "moved").rename("aside")
    shutil.rmtree(service.root / "removed")
    service.wait_until_waiting(spared, "^a node that can run it. On first: cannot open the dataset")
    wait_for(lambda: service.api.job(blocker).progress.seconds > 3)
    Path("aside").rename(service.root / "moved")
    service.api.CancelJob(job_id=blocker)
    assert service.ending(spared) == "succeeded"
    assert "cannot open the dataset" in service.api.finish(doomed).failure.message


def test_a_frozen_node_delays_one_call_and_no_job(serve):
    service = serve()
    frozen = service.add_node("a-frozen")
    frozen.send_signal(signal.SIGSTOP)
    assert service.api.finish(service.submit()).node == "first"
    assert [node.ready for node in service.api.ListNodes().nodes] == [False, True]
    frozen.send_signal(signal.SIGCONT)
    wait_for(lambda: service.api.ListNodes().nodes[0].ready)


def test_a_second_node_takes_jobs_and_their_files_outlast_it(serve, graph, tmp_path):
    service = serve("--dataset-grace", 0)
    own_root = tmp_path / "elsewhere"
    for name in ("graph", "only-there"):
        shutil.copytree(graph, own_root / name)
    node = service.add_node("first", "--data-root", own_root, "--state", "node-state")
    assert [each["name"] for each in service.json("nodes")["nodes"]] == ["first", "first-2"]
    busy, beside = service.submit(**ENDLESS), service.submit(trainers=2)
    assert service.api.finish(beside).node == "first-2"
    message = refusal("INVALID_ARGUMENT", service.api.SubmitJob, spec={"dataset": "nowhere"})
    assert message.startswith("none of the 2 nodes can run this job")

    stranded = service.submit(**ENDLESS, dataset="only-there")
    service.wait_until_training(stranded)
    node.terminate()
    assert node.wait(30) == 0
    assert os.listdir("node-state/node") == []
    local = train(graph, *SMALL, "--epochs", 2, "--trainers", 2, "--threads", 1)
    assert service.model(beside) == model_bytes(local)
    # It holds up no job that can run without that node.
    service.wait_until_waiting(stranded, f"^node first with {own_root}, or another that can")
    service.api.CancelJob(job_id=busy)
    assert service.ending(service.submit()) == "succeeded"
    service.add_node("third", "--data-root", own_root)
    assert service.wait_until_training(stranded).node == "third"


def test_descriptors_do_not_grow_with_the_jobs_that_have_ended(serve):
    service = serve()

    def descriptors():
        return [len(os.listdir(f"/proc/{service.pid(role)}/fd")) for role in ("coord", "node")]

    def run_some():
        jobs = [service.submit(threads=1, **change) for change in ({}, {"slot_bytes": 256}) * 2]
        assert [service.ending(job) for job in jobs] == ["succeeded", "failed"] * 2
        assert service.model(jobs[0])

    run_some()
    before = descriptors()
    run_some()
    wait_for(lambda: all(now <= then for now, then in zip(descriptors(), before, strict=True)), 10)


def test_jobs_whose_models_need_other_arrays_count_their_graph_once(serve):
    service = serve()
    jobs = [service.submit(**ENDLESS, threads=1, model=model) for model in ("sage", "gcn")]
    plans = [service.wait_until_training(job).plan for job in jobs]
    shared = sum(item.bytes for item in plans[0].memory[:3])
    (node,) = service.api.ListNodes().nodes
    assert node.used_memory_bytes == sum(plan.needed_bytes for plan in plans) - shared
