"""The conda package. Each test builds all of Millrace, so only `./dev test-package` runs them."""

import json
import os
import shutil
from pathlib import Path

import pytest
from descriptions import ROOT, dockerfile_stages, output
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def copy_checkout(to):
    names = output("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, names.split("\0")):
        (to / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, to / name)
    return to


def run_the_dockerfiles_build_stage(source, prefix, **variables):
    stage = dockerfile_stages()[0]
    defaults = dict(
        rest.replace('""', "").split("=") for keyword, rest in stage if keyword == "ARG"
    )
    for command in (rest for keyword, rest in stage if keyword == "RUN"):
        command = command.replace("/src", str(source)).replace("/opt/millrace", str(prefix))
        command = command.replace("micromamba", os.environ["MILLRACE_CONDA"])
        env = {name: value for name, value in os.environ.items() if name != "MILLRACE_ENV"}
        output("sh", "-ec", command, cwd=source, env=env | defaults | variables)


@pytest.mark.parametrize("origin", ["checkout", "git"])
def test_the_package_trains_cora_with_its_sources_and_build_gone(origin, tmp_path):
    if "MILLRACE_TEST_DATA" not in os.environ:
        pytest.skip("MILLRACE_TEST_DATA does not name a folder of real graphs")
    source, prefix = copy_checkout(tmp_path / "source"), tmp_path / "prefix"
    if origin == "git":
        revision = output("git", "rev-parse", "--short", "HEAD", cwd=ROOT).strip()
        (source / "CMakeLists.txt").unlink()
        run_the_dockerfiles_build_stage(source, prefix, MILLRACE_GIT_URL=ROOT.as_uri())
    else:
        revision = "1a2b3c4"
        run_the_dockerfiles_build_stage(source, prefix, MILLRACE_REVISION=revision)
    shutil.rmtree(source)

    program, cora = prefix / "bin/millrace", Path(os.environ["MILLRACE_TEST_DATA"], "cora")
    assert output(program, "--version", env={}).endswith(f"+{revision}\n")
    flags = ["--fanout", 10, 10, "--hidden", 64, "--epochs", 100, "--lr", 0.01, "--trainers", 2]
    result = json.loads(output(program, "train", cora, *flags, "--out", "run", "--json", env={}))
    assert result["test_accuracy"] > 0.75
    assert len(EventAccumulator("run").Reload().Scalars("accuracy/valid")) == 100
    output(program, "dataset", "import", cora.with_name("cora-linqs"), "imported", env={})
    code = "import millrace; print(len(millrace.train('imported', epochs=1).predict()))"
    assert output(prefix / "bin/python", "-c", code, env={}) == "2708\n"
    for each in prefix.glob("bin/millrace*"):
        assert str(ROOT) not in output("ldd", each, env={"PATH": "/usr/bin:/bin"})
    shutil.rmtree(prefix)
