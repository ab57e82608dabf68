import shutil
import subprocess

import network
import pytest
from containers import Site
from descriptions import ROOT
from harness import SMALL, millrace


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("installed")
    words = ["cmake", "--install", ROOT / "build", "--prefix", prefix]
    subprocess.run(words, check=True, capture_output=True)
    prefix.chmod(0o755)
    return prefix


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A data root that any user can read."""
    folder = tmp_path_factory.mktemp("data")
    flags = ["--nodes", 20000, "--features", 20, "--classes", 5]
    millrace("dataset", "generate", folder / "graph", *flags)
    millrace("train", folder / "graph", *SMALL, "--epochs", 1, "--out", folder / "run")
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def deploy(tmp_path_factory):
    """A copy of deploy/, with the secrets that the user makes."""
    folder = shutil.copytree(ROOT / "deploy", tmp_path_factory.mktemp("copy") / "deploy")
    subprocess.run([folder / "kubernetes/make-secrets"], check=True)
    return folder


@pytest.fixture
def site(tmp_path, installed):
    if not network.is_possible():
        pytest.skip("it needs iproute2, and the right to make namespaces")
    made = Site(tmp_path, installed)
    yield made
    made.close()
