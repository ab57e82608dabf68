"""What users type, and the files that they point at."""

import json
import resource
import subprocess
from pathlib import Path

import pyarrow.csv
import pytest
from harness import BIN, ENV, MILLRACE, SMALL, millrace, train
from imports import imported, write


@pytest.mark.parametrize("flag", [["--tokn=hunter2"], ["--tokn", "hunter2"]])
@pytest.mark.parametrize(
    "command",
    ["millrace jobs --json", "millrace serve", "millrace predict run", "millrace-coordinator"],
)
def test_an_unknown_flags_value_is_not_echoed(command, flag):
    program, *words = command.split()
    done = subprocess.run([BIN / program, *words, *flag], capture_output=True, text=True, env=ENV)
    assert (done.returncode, "--tokn" in done.stderr) == (2, True)
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize("control", ["\u009b", "\u202e", "\u2066"])
def test_a_name_that_would_steer_a_terminal_is_refused_and_not_echoed(graph, control):
    stderr = millrace("train", graph, "--name", f"a{control}b", status=2).stderr
    assert "control characters" in stderr
    assert control not in stderr
    millrace("train", graph, "--name", "é \u2014 \u05d0", "--dry-run")


@pytest.mark.parametrize("text", ['{"dataset": "d", "epochs": 1},', ",", '{"dataset": "d"}]'])
def test_a_job_file_with_a_stray_mark_is_refused(text):
    def little_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    done = millrace("train", write("job.json", text), status=2, preexec_fn=little_memory)
    assert "not YAML or JSON" in done.stderr


def test_gnnlabs_flags_without_an_equivalent_are_taken_and_said_to_have_no_effect(graph):
    values = ["--omp-thread-num", "--report-acc", "--max-sampling-jobs", "--barriered-epoch"]
    flags = ["--no-pipeline", "--log-level=warn", *(f"{flag}=1" for flag in values)]
    stderr = millrace("train", graph, "--dry-run", *flags).stderr
    assert [flag for flag in flags if f"{flag.split('=')[0]} has no effect" not in stderr] == []


@pytest.mark.parametrize("name", ["result.json", "history.jsonl"])
def test_a_users_own_file_in_out_is_replaced_only_on_their_word(graph, name):
    own = Path(write(f"mine/{name}", '{"answer": 42}'))
    flags = [graph, *SMALL, "--max-steps", 1, "--out", "mine"]
    for more in ([], ["--resume"]):
        assert f"{name} is not from Millrace" in train(*flags, *more, status=2)["error"]
    assert own.read_text() == '{"answer": 42}'
    train(*flags, "--overwrite")
    for path in [*Path("mine").glob("*.ckpt"), Path("mine/model.safetensors")]:
        path.unlink()
    assert train(*flags)["steps"] == 1  # What a run left is no one else's.


def test_ids_that_differ_come_out_of_predict_different():
    ids = ["=1+1", "'=1+1", "''=1+1", "'plain"]
    rows = "".join(f"{node},{i},{i % 2}\n" for i, node in enumerate(ids))
    edges = write("edges.csv", "src,dst\n" + "".join(f"{node},{node}\n" for node in ids))
    imported(edges, "--features", write("nodes.csv", "id,x,label\n" + rows), "--split", "1,0,0")
    train("out", "--max-steps", 1, "--out", "run")
    millrace("predict", "run", "--out", "p.csv")
    written = pyarrow.csv.read_csv("p.csv")["id"].to_pylist()
    assert sorted(written) == sorted(["'" + node for node in ids[:3]] + ["'plain"])


def test_a_job_file_may_spell_a_character_as_json_does(graph):
    name = "run \U0001f680 \\ud83d"
    Path("job.json").write_text(json.dumps({"dataset": str(graph), "name": name, "max_steps": 1}))
    train("job.json", "--out", "run")
    assert "\U0001f680" not in Path("job.json").read_text()


@pytest.mark.parametrize("program", ["", "-coordinator", "-node", "-sampler"])
def test_a_program_that_must_start_at_once_loads_no_large_library(program):
    loaded = subprocess.check_output(["ldd", f"{MILLRACE}{program}"], text=True)
    assert "libgrpc" in loaded
    assert [name for name in ("libtorch", "libucc", "libarrow") if name in loaded] == []
