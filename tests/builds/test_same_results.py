"""This build and the one in $MILLRACE_OTHER_BUILD give the same weights and predictions."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import ENV, MILLRACE, millrace

OTHER = Path(os.environ["MILLRACE_OTHER_BUILD"]).resolve() / "bin" / "millrace"
NODES = 600


def names_of(flag):
    """Those that this build has, from its message for another."""
    refusal = millrace("train", "none", flag, "none", status=2).stderr
    names = re.search(r"this release has (.*)\.", refusal)[1].split(", ")
    return [name for name in names if "khop" not in name and name != "recent"]  # It needs times.


MODELS = [f"--model {name}" for name in names_of("--model")]
MODELS += [f"--model sage --aggregation {name}" for name in ("sum", "max")]


@pytest.fixture(scope="session")
def datasets(tmp_path_factory):
    """A weighted graph, with labels of each kind."""
    folder, random = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    ends = (NODES * random.random((3000, 2)) ** 1.3).astype(int)
    rows = [f"{a},{b},{random.integers(1, 9)}" for a, b in [*ends, (NODES - 1, 0)]]
    (folder / "edges.csv").write_text("\n".join(["src,dst,weight", *rows]))
    np.save(folder / "x.npy", x := random.normal(size=(NODES, 11)).astype("f4"))
    y = x[:, :3] + random.normal(size=(NODES, 3))
    for task, labels in {
        "classification": y.argmax(1),
        "multilabel": y > 0,
        "regression": y,
    }.items():
        np.save(folder / "y.npy", labels)
        flags = ["--features", "x.npy", "--labels", "y.npy", "--task", task]
        millrace("dataset", "import", "edges.csv", task, *flags, cwd=folder)
    return folder


@pytest.mark.parametrize("task", names_of("--task"))
@pytest.mark.parametrize("sampler", names_of("--sample-type"))
@pytest.mark.parametrize("model", MODELS)
def test_both_give_the_same_bytes(datasets, tmp_path, model, sampler, task):
    dataset = datasets / ("classification" if task == "link" else task)
    flags = f"{model} --sample-type {sampler} --task {task} --fanout 3,4,3 --hidden 16"
    flags += " --batch-size 64 --max-steps 12 --threads 2"
    # Sums grow too large without a norm.
    if sum(flags.encode()) % 2 or "sum" in model or "gin" in model:
        flags += " --residual --layer-norm --input-dropout 0.1"

    output = "embeddings" if task == "link" else "raw"

    def results(program, out):
        def run(*args):
            return subprocess.run([program, *args], capture_output=True, text=True, env=ENV)

        trained = run("train", dataset, *flags.split(), "--out", out)
        if program == OTHER and re.search("this release has|must be one of", trained.stderr):
            pytest.skip("the other build does not have it")
        if "which random walks leave" in trained.stderr:
            return "refused"
        assert trained.returncode == 0, trained.stderr
        predicted = run("predict", out, "--output", output, "--out", out / "raw.npy")
        assert predicted.returncode == 0, predicted.stderr
        return [(out / name).read_bytes() for name in ("model.safetensors", "raw.npy")]

    assert results(OTHER, tmp_path / "other") == results(MILLRACE, tmp_path / "this")
