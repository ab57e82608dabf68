"""The whole product on GPUs that the host plays: see tests/gpu/host/runtime.cpp."""

import json
import re
import shutil
import signal
import uuid

import harness
import numpy as np
import pytest
from bank import JOBS
from harness import (
    FOREVER,
    SMALL,
    assert_as_if_unbroken,
    assert_equal_to_rounding,
    millrace,
    model_bytes,
    scrape,
    train,
    wait_for,
)
from serving import ENDLESS, refusal
from tastes import friendships, write_rows

BIN = harness.BIN.parent / "tests" / "gpu" / "bin"
QUICK = [*SMALL, "--epochs", 2]
SHARED = [*QUICK, "--single-gpu", "--cache-percentage", 0.2]
CACHE = (harness.BIN.parent / "CMakeCache.txt").read_text()

pytestmark = pytest.mark.skipif("MILLRACE_CUDA:BOOL=ON" not in CACHE, reason="needs --cuda")


@pytest.fixture(autouse=True)
def host(monkeypatch):
    """Sets what the GPUs are like. There are three by default."""

    def configure(**settings):
        for name, value in settings.items():
            monkeypatch.setitem(harness.ENV, f"MILLRACE_TEST_{name.upper()}", value)

    monkeypatch.setattr(harness, "MILLRACE", BIN / "millrace")
    configure(gpus="8000,8000,8000", gpu_host=uuid.uuid4().hex)
    return configure


def assert_both_predict_alike(service, result, dataset, *flags):
    """As jobs, since only their program is built for these GPUs."""
    shutil.copytree(dataset, "data/given")
    shutil.copy(result["model"], "data")
    for device in ["cpu", "cuda"]:
        asked = ["model.safetensors", "--dataset", "given", *flags, "--device", device]
        service.run("predict", *asked, "--submit", "--wait", "--out", f"{device}.npy")
    np.testing.assert_allclose(np.load("cuda.npy"), np.load("cpu.npy"), atol=1e-4)


@pytest.mark.parametrize(
    "job",
    ["--target fraud", "--target spender --model gat", "--task link --relation pays"],
)
def test_a_typed_graph_gives_the_cpus_weights_and_predictions_from_every_store(market, serve, job):
    flags = [market, *job.split(), *SMALL, "--max-steps", 6, "--batches-per-step", 1]
    # Attention's term for the destination can cancel, and Adam then magnifies the rounding.
    flags += ["--weight-decay", 0.001]
    on_cpu = train(*flags, "--device", "cpu")
    pinned = train(*flags, "--single-gpu", "--cache-percentage", 0.3)
    assert_equal_to_rounding(model_bytes(pinned), model_bytes(on_cpu))
    staged = train(*flags, "--single-gpu", "--cache-percentage", 0.3, "--feature-store", "mapped")
    assert model_bytes(staged) == model_bytes(pinned)
    assert staged["cache_hit_rate"] == pinned["cache_hit_rate"] > 0.3
    assert_both_predict_alike(serve(), on_cpu, market, "--output", "embeddings", "--type", "users")


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ring")
    edges = write_rows(folder / "edges.csv", "from,to", friendships())
    millrace("dataset", "import", edges, folder / "ring")
    return folder / "ring"


def test_two_gpus_give_the_cpus_embeddings_and_suggestions(ring, serve):
    flags = [ring, "--hidden", 8, "--max-steps", 6, "--batches-per-step", 2]
    on_cpu = train(*flags, "--device", "cpu")
    on_gpus = train(*flags, "--trainer-devices", "0,1", "--sampler-devices", 2)
    assert on_gpus["refitted"]
    assert_equal_to_rounding(model_bytes(on_gpus), model_bytes(on_cpu))
    assert_both_predict_alike(serve(), on_cpu, ring, "--top-k", 5)


@pytest.mark.parametrize("job", ["bounced", "busy", "links"])
def test_a_dataset_with_times_gives_the_cpus_weights_and_predictions(bank, serve, job):
    flags = [bank, *JOBS[job], *SMALL, "--max-steps", 3, "--batches-per-step", 1, "--refit"]
    on_cpu = train(*flags, "--device", "cpu")
    on_gpu = train(*flags, "--single-gpu", "--cache-percentage", 0.3, "--feature-store", "mapped")
    assert_equal_to_rounding(model_bytes(on_gpu), model_bytes(on_cpu))
    assert_both_predict_alike(serve(), on_cpu, bank)


def test_a_gpu_that_also_samples_takes_fewer_batches_of_the_same_step(graph):
    flags = [graph, *SMALL, "--max-steps", 3, "--batches-per-step", 7]
    alone = train(*flags, "--single-gpu")
    flags += ["--trainer-devices", "0,1,2", "--sampler-devices", 0]
    done = millrace("train", *flags, "--json")
    shares = re.search(r"^repeat .* --trainer-shares (\d),(\d),(\d)", done.stderr, re.M).groups()
    assert sum(map(int, shares)) == 7
    assert shares[0] == min(shares)
    uneven = train(*flags, "--trainer-shares", "1,4,2", "--queue-slots", 1)
    for result in (json.loads(done.stdout), uneven):
        assert_equal_to_rounding(model_bytes(result), model_bytes(alone))
    assert model_bytes(uneven) != model_bytes(train(*flags, "--trainer-shares", "3,2,2"))


def test_by_default_it_times_chooses_and_prints_flags_that_give_the_same_model(graph):
    done = millrace("train", graph, *QUICK, "--json")
    chosen = json.loads(done.stdout)
    assert re.search(r"ms on a core or [\d.]+ ms on a GPU", chosen["plan"]["reason"])
    assert "Predicted: " in done.stderr
    assert not chosen["plan"]["provisional"]
    assert chosen["cache_hit_rate"] == 1
    again = train(graph, *QUICK, *re.search(r"^repeat +(.*)", done.stderr, re.M)[1].split())
    assert again["plan"]["reason"] is None
    for key in ("sampler_devices", "trainer_devices"):
        assert again["options"][key] == chosen["options"][key]
    assert model_bytes(again) == model_bytes(chosen)
    assert (chosen["options"]["trainers"], chosen["options"]["batches_per_step"]) == (3, 3)
    on_cpu = train(graph, *QUICK, "--batches-per-step", 3, "--device", "cpu")
    assert_equal_to_rounding(model_bytes(chosen), model_bytes(on_cpu))


def test_named_devices_are_used_and_their_memory_is_a_metric(graph, start):
    job = start(graph, *SMALL, *FOREVER, "--sampler-devices", 1, "--trainer-devices", "cuda:2,0")
    job.wait_until_training()
    for worker, device in {"sampler 0": 1, "trainer 0": 2, "trainer 1": 0}.items():
        job.wait_for_line(rf"^process +{worker} +pid \d+ +cuda:{device} ")
        assert scrape(job.url(worker))[f"millrace_{worker[:7]}_gpu_memory_bytes"] > 400_000
    assert scrape(job.url("node"))["millrace_node_gpu_memory_total_bytes{device=cuda:2}"] == 8e9
    job.process.send_signal(signal.SIGINT)
    assert job.finish(130)["model"]
    job.assert_nothing_left()


def test_trainers_stopped_in_a_sum_save_the_weights_of_a_whole_step(graph, start):
    flags = [graph, *SMALL, "--no-eval", "--trainer-devices", "0,1", "--sampler-devices", "cpu"]
    flags += ["--samplers", 1, "--batch-size", 1]  # A long first epoch.
    job = start(*flags, *FOREVER)
    wait_for(lambda: scrape(job.url("trainer 0"))["millrace_trainer_steps_total"] > 5)
    job.process.send_signal(signal.SIGINT)
    result = job.finish(130)
    assert result["steps"] - 2 <= result["model_steps"] < result["steps"]
    assert model_bytes(result) == model_bytes(train(*flags, "--max-steps", result["model_steps"]))
    assert result["checkpoint_step"] == result["model_steps"]
    longer = [*flags, "--max-steps", result["steps"] + 20]
    assert model_bytes(train(*longer, "--resume", "--out", job.out)) == model_bytes(train(*longer))


def test_workers_on_gpus_are_replaced_on_the_same_ones_and_give_the_same_model(graph, start):
    flags = [graph, *SMALL, "--trainer-devices", "0,1", "--sampler-devices", 2]
    job = start(*flags, *FOREVER, "--checkpoint-steps", 10)
    job.wait_until_training()
    for victim in ("sampler 0", "trainer 1", "trainer 0"):
        job.signal(victim, signal.SIGKILL)
    assert "every GPU" in train(graph, *QUICK, "--dry-run", status=2)["error"]
    job.wait_for_another_epoch()
    assert job.interrupt()["restarts"] == 3
    assert_as_if_unbroken(job.out, *flags)


def test_hosts_that_have_unequal_gpus_get_as_many_trainers_as_the_smaller(serve, host, graph):
    service = serve("--collective-interface", "lo")
    service.env |= {"MILLRACE_TEST_GPUS": "8000,8000", "MILLRACE_TEST_GPU_HOST": uuid.uuid4().hex}
    service.add_node("second", "--collective-interface", "lo")
    job = service.api.finish(service.submit(hosts=2))
    assert (job.spec.trainers, job.spec.batches_per_step) == (2, 4), job.failure
    on_cpu = train(graph, *QUICK, "--batches-per-step", 4, "--device", "cpu")
    assert_equal_to_rounding(service.model(job.id), model_bytes(on_cpu))


def test_two_jobs_never_share_a_gpu(graph, start):
    job = start(graph, *SMALL, *FOREVER, "--sampler-devices", 0, "--trainer-devices", 2)
    job.wait_until_training()
    beside = train(graph, *QUICK, "--dry-run")
    assert [gpu["device"] for gpu in beside["plan"]["gpus"]] == ["cuda:1"]
    assert beside["options"]["batches_per_step"] == 3
    refusal = train(graph, *QUICK, "--trainer-devices", 2, status=2)["error"]
    assert "cuda:2 (host) is held by another Millrace job" in refusal
    job.kill()
    job.assert_nothing_left()
    assert len(train(graph, *QUICK, "--dry-run")["plan"]["gpus"]) == 3


def test_jobs_that_start_together_each_find_a_gpu(graph, start):
    jobs = [start(graph, *SMALL, *FOREVER, "--single-gpu") for _ in range(3)]
    devices = {job.wait_for_line(r"^process +trainer 0 .*(cuda:\d)")[1] for job in jobs}
    assert len(devices) == 3
    for job in jobs:
        job.wait_until_training()


def test_the_choice_stays_within_the_hosts_memory(graph):
    flags = [graph, *QUICK]
    two = train(*flags, "--trainers", 2, "--dry-run")["plan"]["needed_bytes"]
    result = train(*flags, "--memory-limit", two + 100_000_000)
    assert result["options"]["trainers"] <= 2
    assert result["plan"]["feature_store"] == "memory"
    assert result["plan"]["needed_bytes"] <= two + 100_000_000


def test_waiting_trainers_get_a_sampler_on_a_free_gpu_which_the_job_then_holds(host, start):
    host(gpus="8000,8000")
    millrace("dataset", "generate", "g", "--nodes", 20_000, "--degree", 300, "--features", 1)
    flags = ["g", "--fanout", 200, 200, "--hidden", 1, "--batch-size", 50, "--no-eval"]
    job = start(*flags, *FOREVER, "--trainer-devices", 0, "--samplers", 2, "--max-samplers", 3)
    job.pid("trainer 0")
    job.throttle_until("now 3: one more on cuda:1", ["sampler 0", "sampler 1"], pause=0.08)
    wait_for(lambda: scrape(job.url("sampler 2")).get("millrace_sampler_gpu_memory_bytes"))
    assert "every GPU" in train(*flags, "--dry-run", status=2)["error"]


def test_a_failed_pin_gives_one_warning_and_the_same_model(graph, host):
    pinned = train(graph, *SHARED)
    host(gpu_fault="pin")
    staged = train(graph, *SHARED)
    assert (len(pinned["warnings"]), len(staged["warnings"])) == (0, 1)
    assert "cannot be pinned" in staged["warnings"][0]
    assert model_bytes(staged) == model_bytes(pinned)
    assert staged["cache_hit_rate"] == pinned["cache_hit_rate"]
    assert 0 < staged["trainers"]["moved_bytes"] == pinned["trainers"]["moved_bytes"]


def test_a_graph_that_fits_no_gpu_is_pinned_or_else_sampled_on_the_cpu(graph, host):
    flags = [graph, *QUICK, "--sampler-devices", 0, "--trainer-devices", "cpu"]
    resident = train(*flags)
    gpu = resident["plan"]["gpus"][0]
    host(gpus=str((gpu["needed_bytes"] - 1000) / 1e6))
    pinned = train(*flags)
    assert (gpu["holds_graph"], pinned["plan"]["gpus"][0]["holds_graph"]) == (True, False)
    host(gpu_fault="pin")
    on_cpu = train(*flags)
    assert len(on_cpu["warnings"]) == 1
    assert model_bytes(resident) == model_bytes(pinned) == model_bytes(on_cpu)


def test_a_gpu_too_small_is_refused_and_one_that_fills_up_is_reported_as_such(graph, host):
    flags = [graph, *QUICK, "--trainers", 1, "--samplers", 1, "--sampler-devices", "cpu"]
    host(gpu_fault="1")
    error = train(*flags, status=1)["error"]
    assert re.search(r"trainer 0 on cuda:0 .* is out of memory: [\d.]+ MB was asked for", error)
    assert "other processes" in error
    assert "lower --batch-size" in error
    host(gpus="500")
    assert "500 MB of its 500 MB is free" in train(*flags, status=2)["error"]


def test_cora_keeps_its_accuracy_in_bf16_from_f16_features(cora):
    recipe = "--fanout 10 10 --hidden 64 --lr 0.01 --weight-decay 0.0005 --batch-size 64 --epochs 8"
    flags = ["--single-gpu", "--precision", "bf16", "--feature-dtype", "f16"]
    on_cpu = train(cora, *recipe.split(), "--device", "cpu")["test_accuracy"]
    assert on_cpu > 0.7
    assert train(cora, *recipe.split(), *flags)["test_accuracy"] == pytest.approx(on_cpu, abs=0.01)


def test_the_doctor_tests_each_gpu_and_fails_with_one_that_fails(host):
    host(gpus="8000,4000")
    report = json.loads(millrace("doctor", "--json").stdout)
    assert [gpu["total_bytes"] for gpu in report["gpus"]] == [8e9, 4e9]
    assert [len(report["self_tests"][name]) for name in ("cuda:0", "cuda:1")] == [7, 7]
    host(gpus="8000", gpu_fault="pin")
    assert len(re.findall(r" skipped .*pinned", millrace("doctor").stdout)) == 2
    host(gpus="1")
    assert re.search(r"FAILED +sampler.* out of memory", millrace("doctor", status=1).stdout)


def test_a_servers_jobs_queue_for_gpus_and_one_that_ends_passes_its_own_on(serve, graph, start):
    service = serve()
    outsider = start(graph, *SMALL, *FOREVER, "--sampler-devices", 0, "--trainer-devices", 0)
    outsider.wait_until_training()
    first, second = (service.submit(**ENDLESS, single_gpu=True) for _ in range(2))
    held = [service.wait_until_training(job).spec.trainer_devices[0] for job in (first, second)]
    assert sorted(held) == ["cuda:1", "cuda:2"]
    pair = service.submit(trainers=2, sampler_devices=["cpu"])
    service.wait_until_waiting(pair, "^GPUs: node first has 0 free, of 3")
    never = {"dataset": "graph", "trainers": 4}
    assert "has 3 free" in refusal("INVALID_ARGUMENT", service.api.SubmitJob, spec=never)
    service.api.CancelJob(job_id=first)
    service.wait_until_waiting(pair, "1 free")
    outsider.kill()
    ended = service.api.finish(pair)
    assert ended.HasField("model")
    assert set(ended.spec.trainer_devices) == {"cuda:0", held[0]}
    assert service.state_of(second) == "running"


def test_a_prediction_waits_for_a_gpu_and_gives_what_the_cpu_does(serve, graph, start, host):
    host(gpus="8000")
    service = serve()
    trained = service.submit(device="DEVICE_CPU")
    service.api.finish(trained)
    outsider = start(graph, *SMALL, *FOREVER, "--single-gpu")
    outsider.wait_until_training()
    tables = {}
    for device in ("CUDA", "CPU"):
        asked = {"job_id": trained, "output": "raw", "format": "npy"}
        job = service.api.SubmitJob(spec={"prediction": asked, "device": f"DEVICE_{device}"}).job.id
        if device == "CUDA":
            service.wait_until_waiting(job, "^GPUs: node first has 0 free")
            outsider.kill()
        where = service.api.finish(job).predictions.device
        service.run("fetch", job, "--out", device)
        tables[where] = np.load(f"{device}/predictions.npy")
    np.testing.assert_allclose(tables["cuda:0"], tables["cpu"], atol=1e-4)
