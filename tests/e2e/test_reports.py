"""report.html, as a browser shows it."""

import html
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from bank import JOBS
from browser import look_at
from harness import SMALL, millrace, model_bytes, train
from market import write_table

SHORT = [*SMALL, "--max-steps", 12]
YES_OR_NO = {"Precision and recall", "Some thresholds", "Calibration"}
HOSTILE = "<img src=x onerror=alert(1)></td></svg><script>'&amp;\""
SAFE_TAGS = (
    "html head meta style title body h1 h2 h3 div p strong figure figcaption footer table tbody "
    "tr th td pre bdi span i b svg text path"
)


def report_of(result):
    return Path(result["options"]["out"], "report.html")


def assert_sound(page):
    assert (page["overflow"], page["cut_labels"], page["fetched"]) == (0, [], 0)
    assert set(page["tags"]) <= set(SAFE_TAGS.split())
    assert not [name for name in page["attributes"] if re.match("on|src|href", name)]
    assert not re.search(r"\b(nan|inf|null)\b", page["text"])


@pytest.mark.parametrize(
    ("job", "panels"),
    [
        ("fraud", {"Confusion", *YES_OR_NO}),
        ("spend", {"Spread of the residuals"}),
        ("links", {"Recall by K", *YES_OR_NO}),
    ],
)
def test_a_report_has_the_verdict_first_and_the_plots_of_its_task(bank, job, panels):
    result = train(bank, *JOBS[job], *SHORT)
    page = look_at(report_of(result), width=360)
    assert_sound(page)
    assert {"Loss", "Measures", "Relations", "Time", "Memory", *panels} <= set(page["panels"])
    assert [name for name in page["panels"] if name.endswith(("by degree", "over time"))]
    verdict, sentence = [line for line in page["text"].splitlines() if line][1:3]
    beats = "beats" if result["beats_baseline"] else "does not beat"
    assert verdict == f"The model {beats} the baseline"
    shown = float(re.search(r" is ([-\d.]+),", sentence)[1])
    assert shown == pytest.approx(result["test_measures"][result["judged_by"]], abs=0.001)


@pytest.mark.parametrize("job", ["plain", "gnnlab", "fraud", "links", "recommender"])
def test_the_command_in_a_report_trains_the_same_model(graph, bank, job):
    flags = {
        "plain": [graph, "--model", "gat", "--layer-norm=false", "--epochs", 1, "--lr", 1 / 300],
        "gnnlab": [graph, "--defaults", "gnnlab", "--layers", 1, "--epochs", 2, "--seed", 3],
        "fraud": [bank, *JOBS["fraud"], "--max-steps", 5, "--balance-classes"],
        "links": [bank, *JOBS["links"], "--max-steps", 5, "--refit=false"],
        "recommender": [graph, "--task", "link", "--max-steps", 3, "--no-eval"],
    }[job]
    result = train(*flags)
    command = html.unescape(re.search("<pre>(.*)</pre>", report_of(result).read_text())[1])
    assert shlex.split(command) == result["command"]
    assert model_bytes(train(*result["command"][2:])) == model_bytes(result)


def test_users_text_stays_text_in_every_page_wide_and_narrow_light_and_dark():
    rng = np.random.default_rng(0)
    values = rng.normal(size=400)
    labels = np.where(values > 0, HOSTILE, "x" * 300)
    write_table("nodes.csv", id=np.arange(400), label=labels, **{HOSTILE: values})
    np.savetxt("edges.txt", rng.integers(400, size=(2000, 2)), fmt="%d")
    dataset = HOSTILE.replace("/", "")
    flags = ["--features", "nodes.csv", "--id-column", "id", "--label-column", "label"]
    millrace("dataset", "import", "edges.txt", dataset, *flags)
    result = train(dataset, *SHORT, "--name", HOSTILE, "--out", dataset + " run")
    millrace("evaluate", dataset + " run", "--importance", "--report", "evaluation.html")
    millrace("compare", dataset + " run")
    pages = [
        look_at(report_of(result), 360, dark=True),
        look_at("evaluation.html", 1280),
        look_at("comparison.html", 360),
    ]
    for page in pages:
        assert_sound(page)
        assert dataset in page["text"]
    assert pages[1]["text"].count(HOSTILE) >= 3  # The column, and the class's row and column.
    (light_ink, dark_paper), (dark_ink, light_paper) = (
        [int(re.search(r"\d+", color)[0]) for color in page["colors"]] for page in pages[:2]
    )
    assert max(dark_paper, dark_ink) < 50 < 200 < min(light_ink, light_paper)


def test_a_page_that_is_not_millraces_is_never_replaced(graph):
    Path("run").mkdir()
    Path("run/report.html").write_text("mine")
    done = millrace("train", graph, *SHORT, "--out", "run")
    assert "there is no report" in done.stderr
    for command in ("evaluate", "compare"):
        error = millrace(command, "run", "--report", "run/report.html", status=2).stderr
        assert "is not from Millrace" in error
    assert Path("run/report.html").read_text() == "mine"
