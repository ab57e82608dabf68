import os
import shutil
import signal
from pathlib import Path

import pytest
from bank import draw_bank, write_bank
from harness import ENV, MILLRACE, Job, millrace
from market import write_market
from model_server import ModelServer
from serving import Service

# Under nohup, the programs would inherit the ignored signal. They do not inherit a handler.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda _number, _frame: None)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def graph(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "graph"
    millrace("dataset", "generate", folder, "--nodes", 5000, "--features", 20, "--classes", 5)
    return folder


@pytest.fixture(scope="session")
def market(tmp_path_factory):
    """A typed dataset. Its files are in `tables` beside it."""
    folder = tmp_path_factory.mktemp("typed")
    millrace("dataset", "import", write_market(folder / "tables"), folder / "market")
    return folder / "market"


@pytest.fixture(scope="session")
def bank(tmp_path_factory):
    """A dataset with times."""
    folder = tmp_path_factory.mktemp("timed")
    millrace("dataset", "import", write_bank(folder / "tables", draw_bank(0)), folder / "bank")
    return folder / "bank"


@pytest.fixture
def own_graph(graph, tmp_path):
    """A copy that the test may change."""
    return shutil.copytree(graph, tmp_path / "graph")


@pytest.fixture
def real():
    if "MILLRACE_TEST_DATA" not in os.environ:
        pytest.skip("MILLRACE_TEST_DATA does not name a folder of real graphs")
    return Path(os.environ["MILLRACE_TEST_DATA"])


@pytest.fixture
def cora(real):
    return real / "cora"


@pytest.fixture
def start(tmp_path):
    jobs = []

    def start_job(*args, **options):
        folder = tmp_path / f"job{len(jobs)}"
        folder.mkdir()
        jobs.append(Job(folder, *args, **options))
        return jobs[-1]

    yield start_job
    for job in jobs:
        job.kill()


@pytest.fixture
def serve(graph, tmp_path):
    """Starts `millrace serve` on two cores, with a data root that holds `graph`."""
    shutil.copytree(graph, tmp_path / "data" / "graph")
    services = []

    def start_service(*flags, **options):
        services.append(Service(tmp_path, *flags, **options))
        return services[-1]

    yield start_service
    for service in services:
        service.close()


@pytest.fixture
def serve_model(tmp_path):
    """Starts `millrace serve-model`, which must end well."""
    servers = []

    def start_server(*flags, **variables):
        log = tmp_path / f"scorer{len(servers)}.log"
        servers.append(ModelServer(MILLRACE, log, ["--workers", 2, *flags], ENV | variables))
        return servers[-1]

    yield start_server
    assert [server.close() for server in servers] == [0] * len(servers)
