"""How Millrace behaves towards the host that it runs on."""

import re
import resource
import subprocess
from pathlib import Path

import pytest
from harness import BIN, ENV, FOREVER, SMALL, living_in_session, millrace, train

TWO_TRAINERS = [*SMALL, "--epochs", 2, "--trainers", 2]


def test_it_runs_with_a_dev_shm_far_smaller_than_its_data():
    millrace("dataset", "generate", "g", "--nodes", 20_000, "--features", 1000)
    script = 'mount -t tmpfs -o size=1m tmpfs /dev/shm && exec "$@"'
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*wrapper, "true"], env=ENV, capture_output=True).returncode != 0:
        pytest.skip("this host allows no mount namespace")
    result = train("g", *TWO_TRAINERS, wrapper=wrapper)
    assert result["plan"]["memory_bytes"]["features"] == 80_000_000


def test_without_a_gpu_auto_trains_on_the_cpu_and_says_why_and_cuda_is_refused(graph):
    result = train(graph, *SMALL, "--epochs", 1)
    assert result["options"]["trainer_devices"] == ["cpu"]
    why = result["plan"]["reason"].removeprefix("no GPU is used: ")
    assert re.search("has no CUDA|no NVIDIA driver|CUDA_VISIBLE_DEVICES", why)
    assert f"--device is cuda, and {why}" in train(graph, "--device", "cuda", status=2)["error"]


def test_it_needs_no_locked_memory_and_ignores_proxies(graph):
    def no_locking():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0))

    proxied = ENV | dict.fromkeys(("http_proxy", "grpc_proxy"), "http://proxy.invalid:1")
    assert train(graph, *TWO_TRAINERS, preexec_fn=no_locking, env=proxied)["steps"] == 8


def test_every_socket_listens_on_loopback_and_no_command_line_has_a_token(graph, start):
    job = start(graph, *SMALL, "--trainers", 2, *FOREVER)
    job.wait_until_training()
    inodes = set()
    for pid in living_in_session(job.process.pid):
        links = (str(fd.readlink()) for fd in Path(f"/proc/{pid}/fd").iterdir() if fd.is_socket())
        inodes |= {link[len("socket:[") : -1] for link in links}
        arguments = Path(f"/proc/{pid}/cmdline").read_text()
        for token in re.findall(r"MILLRACE_TOKEN=(\w+)", Path(f"/proc/{pid}/environ").read_text()):
            assert token not in arguments + job.log
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
    rows = [row for row in map(str.split, tables.splitlines()) if row[3] == "0A"]
    hosts = [row[1].split(":")[0] for row in rows if row[9] in inodes]
    assert len(hosts) == 7  # Five for metrics, the coordinator's API and the node's.
    assert all(host.endswith("0100007F") for host in hosts)


def test_only_the_programs_that_need_them_load_arrow_and_libtorch():
    programs = sorted(BIN.iterdir())
    assert len(programs) == 11
    for program in programs:
        libraries = subprocess.run(["ldd", program], capture_output=True, text=True, env=ENV).stdout
        predicts = program.name in ("millrace-predict", "millrace-predictor", "millrace-scorer")
        assert ("libtorch" in libraries) == (
            predicts or program.name in ("millrace-trainer", "millrace-evaluate")
        )
        assert ("libarrow" in libraries) == (predicts or program.name == "millrace-import")
