"""The guides' commands, as they stand in docs/."""

import json
import re
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from bank import draw_bank
from harness import BIN, ENV, ROOT, free_ports, run_script, wait_for
from imports import stand_ins
from market import write_table


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


@pytest.fixture
def payments():
    """The fraud guide's two files."""
    table = draw_bank(0)["payments"]
    assert ",".join(table) == blocks("fraud.md", "csv")[0].splitlines()[0]
    write_table("payments.csv", **table)
    Path("fraud.yaml").write_text(blocks("fraud.md", "yaml")[0])
    return table


def test_the_fraud_guide_finds_the_frauds_and_prints_what_it_shows(payments):
    script = "".join(blocks("fraud.md", "sh"))
    printed = run_script(script.replace(" train ", " train --epochs 12 "))
    shown = "".join(blocks("fraud.md", "text")).splitlines()
    assert [start for start in shown if not any(line.startswith(start) for line in printed)] == []
    suspects = np.loadtxt("suspects.csv", int, delimiter=",", skiprows=1, usecols=0)
    assert payments["fraud"][np.isin(payments["payment"], suspects)].mean() > 0.9


def test_the_daily_guide_scores_a_payment_and_loads_the_next_days_run(payments):
    script = "".join(blocks("daily.md", "sh")).replace(" train ", " train --epochs 6 ")
    for usual, free in zip((7480, 7481), free_ports(2), strict=True):
        script = script.replace(f":{usual}", f":{free}")
    printed = "\n".join(run_script("trap 'kill $!; wait' EXIT\n" + script + "test $? = 0"))
    assert 0 <= float(re.search(r'"probability_1": ?([-+.e\d]+)', printed)[1]) <= 1
    assert re.search(r"loaded \S*runs/tuesday\S* on \S*data/tuesday", printed)


def test_the_guide_to_judging_shows_the_table_that_compare_prints(graph):
    Path("shop").symlink_to(graph)
    printed = run_script(blocks("evaluating.md", "sh")[0].replace(" train ", " train --epochs 3 "))
    header = blocks("evaluating.md", "text")[0].splitlines()[1].split()
    assert header in [line.split() for line in printed]


def test_the_cluster_guide_trains_on_two_hosts(tmp_path):
    stand_ins()
    (port,) = free_ports(1)
    steps = [
        re.sub(r"(0\.0\.0\.0|head):7470", f"127.0.0.1:{port}", block)
        .replace("eth1", "lo")
        .replace("/data", f"{tmp_path}/data")
        for block in blocks("cluster.md", "sh")
    ]
    *setting_up, head, other, training = steps
    run_script("".join(setting_up))
    log = Path("hosts.log")
    with ExitStack() as stack:
        for command, ready in ((head, "ready for jobs"), (other, "(?s)joined.*joined")):
            process = subprocess.Popen(
                ["bash", "-c", "exec " + command],
                stderr=stack.enter_context(log.open("a")),
                env=ENV | {"PATH": f"{BIN}:{ENV['PATH']}"},
            )
            stack.enter_context(process)
            stack.callback(process.send_signal, signal.SIGTERM)
            wait_for(lambda ready=ready: re.search(ready, log.read_text()))
        run_script(training)
    result = json.loads(Path("mag-run/result.json").read_text())
    assert (result["options"]["hosts"], result["plan"]["feature_dtype"]) == (2, "int8")
    assert "Its validation accuracy" in Path("mag-run/report.html").read_text()
