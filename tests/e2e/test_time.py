"""Training and predicting with times."""

import csv
import itertools
import json
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from bank import DAYS, JOBS, LINKS, TEST_DAY, draw_bank, when, with_another_future, write_bank
from harness import (
    FOREVER,
    ROOT,
    assert_as_if_unbroken,
    assert_equal_to_rounding,
    millrace,
    model_bytes,
    run_script,
    train,
)
from market import write_table
from reference import cross_entropy
from safetensors import safe_open
from safetensors.numpy import load_file

QUICK = ["--fanout", 3, 3, "--hidden", 16, "--batch-size", 64, "--epochs", 2]
MODELS = [["--aggregation", each] for each in ("mean", "sum", "max")] + [["--model", "gat"]]
SAMPLERS = ["recent", "uniform", "uniform_replace"]


def predict(result, *flags, out="out.csv"):
    millrace("predict", result["model"], *flags, "--out", out, "--overwrite")
    with open(out) as file:
        return list(csv.DictReader(file))


def weights_of(result):
    return {name: values.tobytes() for name, values in load_file(result["model"]).items()}


def imported(name, tables, undirected=False):
    millrace("dataset", "import", write_bank(f"{name}-tables", tables, undirected), name)
    return name


def lines_about(job, result, tables, day, dataset):
    """The predictions for all that existed by that day, with all their digits."""
    flags = ["--dataset", dataset, "--at", when(day)]
    if job in ("links", "visits"):
        known = tables["accounts"]["account"][tables["accounts"]["opened"] <= when(0)]
        shop = tables["payments"]["shop"][tables["payments"]["time"].argmin()]
        targets = np.roll(known, 1) if job == "links" else [shop] * len(known)
        write_table("pairs.csv", source=known, target=targets)
        flags += ["--pairs", "pairs.csv"]
    return sorted(tuple(row.values()) for row in predict(result, *flags))


@pytest.mark.parametrize("seed", range(len(MODELS) * len(SAMPLERS)))
def test_nothing_in_the_future_changes_a_bit_of_the_weights_or_of_a_prediction(seed):
    """The seeds pair every model with every sampler, and take each job twice."""
    model, sampler = list(itertools.product(MODELS, SAMPLERS))[seed]
    undirected, job = seed >= len(JOBS), list(JOBS)[(seed + seed // len(JOBS)) % len(JOBS)]
    tables = draw_bank(seed, payments=1500, transfers=1000)
    flags = [*JOBS[job], *model, "--sample-type", sampler, "--max-steps", 30]
    first = train(imported("first", tables, undirected), *flags)
    imported("retested", with_another_future(tables, TEST_DAY - 0.01, seed + 100), undirected)
    second = train("retested", *flags)
    assert weights_of(second) == weights_of(first)
    assert second["valid_measures"] == first["valid_measures"]
    assert second["test_measures"] != first["test_measures"]

    day = 40 + 10 * seed
    imported("changed", with_another_future(tables, day, seed + 200), undirected)
    before = lines_about(job, first, tables, day, "first")
    assert len(before) > 50
    assert lines_about(job, first, tables, day, "changed") == before
    later = [lines_about(job, first, tables, day + 30, each) for each in ("first", "changed")]
    assert later[0] != later[1]


@pytest.mark.parametrize(
    ("job", "least"), {"fraud": 0.9, "bounced": 0.8, "busy": 0.8, "links": 0.9}.items()
)
def test_with_no_flag_it_learns_what_only_the_history_tells(bank, job, least):
    result = train(bank, *JOBS[job], "--epochs", 12)
    assert result["test_measures"]["roc_auc"] > least
    assert result["options"]["sample_type"] == "recent"


@pytest.mark.parametrize("job", ["bounced", "links"])
def test_an_event_sees_neither_itself_nor_a_copy_at_its_own_instant(job):
    tables, rng = draw_bank(1), np.random.default_rng(1)
    names = tables["accounts"]["account"][:70]
    columns = tables["transfers"] | {end: rng.choice(names, 2000) for end in ("source", "target")}
    columns["rating"] = rng.choice([-1, 1], 2000)
    tables["transfers"] = {name: np.r_[values, values] for name, values in columns.items()}
    tables["transfers"]["transfer"] = np.arange(4000)
    result = train(imported("noise", tables), *JOBS[job], "--epochs", 6)
    assert abs(result["test_measures"]["roc_auc"] - 0.5) < 0.08


@pytest.mark.parametrize("unit", ["s", "D"])
def test_a_date_that_an_event_sets_is_hidden_from_that_event(unit):
    tables, rng = draw_bank(3, accounts=1500), np.random.default_rng(3)
    accounts, payments = tables["accounts"], tables["payments"]
    payments["account"] = rng.choice(accounts["account"][:700], 3000)
    payments["fraud"] = np.zeros(3000, int)
    for row, account in enumerate(accounts["account"][:700]):
        for payment in np.flatnonzero(payments["account"] == account)[:1]:
            payments["fraud"][payment] = 1
            accounts["closed"][row] = payments["time"][payment].astype(f"M8[{unit}]")
    result = train(imported("closing", tables), *JOBS["fraud"], "--layers", 2, "--epochs", 4)
    # An account's earlier fraud rules out another, and tells that much.
    assert result["test_measures"]["roc_auc"] < 0.95


def test_an_undirected_link_has_one_score_with_times_or_without():
    tables = draw_bank(4)
    ends = tables["transfers"]["source"][:50], tables["transfers"]["target"][:50]
    write_table("pairs.csv", source=np.r_[*ends], target=np.r_[*ends[::-1]])
    imported("both-ways", tables, undirected=True)
    for flags in ([], ["--ignore-times"]):
        result = train("both-ways", *LINKS[:4], *flags, "--max-steps", 5)
        assert result["options"]["pair_features"]
        scores = [row["score"] for row in predict(result, "--pairs", "pairs.csv")]
        assert scores[:50] == scores[50:]


def test_yes_is_the_positive_class_even_where_it_is_the_commoner():
    tables = draw_bank(5)
    tables["payments"]["fraud"] = 1 - tables["payments"]["fraud"]
    assert train(imported("most", tables), *JOBS["fraud"], *QUICK)["positive_class"] == "1"


@pytest.mark.parametrize("sampler", SAMPLERS[:2])
def test_predict_at_each_rows_time_gives_what_the_test_measured(bank, sampler):
    result = train(bank, *JOBS["busy"], *QUICK, "--sample-type", sampler)
    folder = bank / "targets/3"
    tested = np.fromfile(folder / "test_set.bin", "u4")
    times = np.fromfile(folder / "times.bin", "M8[us]")[tested]
    names = np.array((bank / "nodes/0/node_ids.txt").read_text().split())
    ids = names[np.fromfile(folder / "example_rows.bin", "u4")[tested]]
    write_table("list.csv", date=times, account=ids)
    millrace(
        "predict", result["model"], "--nodes", "list.csv", "--output", "raw", "--out", "raw.parquet"
    )
    table = pyarrow.parquet.read_table("raw.parquet")
    assert table["id"].to_pylist() == list(ids)
    assert (table["time"].to_numpy() == times).all()
    logits = np.stack([column.to_numpy() for column in table.columns[2:]], 1)
    loss = cross_entropy(logits, np.fromfile(folder / "label.bin", "i8")[tested]).mean()
    assert loss == pytest.approx(result["test_measures"]["loss"], rel=1e-5)


def test_predict_scores_what_exists_by_then_and_by_default_at_the_latest_event(bank):
    accounts = draw_bank(0)["accounts"]
    result = train(bank, *JOBS["busy"], *QUICK)
    latest = predict(result)
    assert (len(latest), {row["time"] for row in latest}) == (150, {f"{when(DAYS - 0.25)}Z"})
    early = predict(result, "--at", "2023-02-01T01:00+01:00", "--output", "embeddings")
    assert {row["id"] for row in early} == set(accounts["account"][accounts["opened"] <= when(31)])
    assert (early[0]["time"], len(early[0])) == ("2023-02-01", 2 + 16)
    write_table("late.csv", id=accounts["account"][-1:])
    write_table("unread.csv", id=accounts["account"][:2], cutoff=when([3, 4]))
    for flags, cause in [
        (["--nodes", "unread.csv"], "--time-column"),
        (["--time-column", "cutoff"], "needs --nodes"),
        (["--at", "2023-01-05", "--nodes", "late.csv"], "exists only from"),
        (["--at", "2001-01-01"], "Give a later time"),
        (["--at", "01/02/2023"], "--at is"),
    ]:
        assert (
            cause
            in millrace("predict", result["model"], *flags, "--out", "no.csv", status=2).stderr
        )


def test_links_are_split_by_time_and_chosen_by_average_precision(bank):
    done = millrace("train", bank, *LINKS[:4], *QUICK, "--json")
    options = json.loads(done.stdout)["options"]
    assert (options["edge_split"], options["select_metric"]) == ([0.7, 0.15, 0.15], "pr_auc")
    ends = re.search(
        r"training takes those up to (\S+?)Z?, and validation those up to (\S+?)Z?\n", done.stderr
    )
    times = np.sort(draw_bank(0)["transfers"]["time"])
    assert [np.datetime64(end) for end in ends.groups()] == [times[1399], times[1699]]


@pytest.mark.parametrize("job", ["busy", "links"])
def test_guarantee_3_the_store_and_the_workers_change_no_bit(bank, job):
    flags = [bank, *JOBS[job], *QUICK, "--batches-per-step", 2, "--threads", 1, "--refit"]
    plain = model_bytes(train(*flags))
    other = ["--samplers", 3, "--feature-store", "mapped", "--cache-percentage", 0.3]
    assert model_bytes(train(*flags, *other)) == plain
    assert_equal_to_rounding(model_bytes(train(*flags, "--trainers", 2)), plain)


def test_guarantee_3_killed_workers_change_no_bit(bank, start):
    flags = [bank, *LINKS, *QUICK[:-2], *FOREVER, "--sample-type", "uniform"]
    job = start(*flags, "--checkpoint-steps", 5)
    for name in ["sampler 0", "trainer 0"]:
        job.wait_for_another_epoch()
        job.signal(name, signal.SIGKILL)
    job.wait_for_another_epoch()
    job.interrupt()
    assert_as_if_unbroken(job.out, *flags)


def test_a_refit_learns_the_newest_period_and_reports_the_first_pass():
    tables = draw_bank(2)
    payments = tables["payments"]
    # Only the test period has this kind of fraud.
    newest = payments["time"] >= when(TEST_DAY)
    payments["fraud"] = np.where(newest, payments["channel"] == "web", payments["fraud"]).astype(
        int
    )
    flags = [imported("shifted", tables), *JOBS["fraud"], "--epochs", 30, "--patience", 3]
    first = train(*flags)
    done = millrace("train", *flags, "--refit", "--json", "--out", "run")
    second = json.loads(done.stdout)
    for key in ("test_measures", "valid_measures", "model_steps"):
        assert second[key] == first[key]
    assert (first["refitted"], second["refitted"]) == (False, True)
    assert "these figures are of the first pass" in done.stderr
    assert safe_open(second["model"], "np").metadata()["refitted"] == "true"
    write_table("web.csv", id=payments["payment"][newest & (payments["fraud"] == 1)])
    risks = [
        np.mean([float(row["probability_1"]) for row in predict(result, "--nodes", "web.csv")])
        for result in (first, second)
    ]
    assert risks[1] > risks[0] + 0.05
    refitted = model_bytes(second)
    assert model_bytes(train(*flags, "--refit", "--resume", "--out", "run")) == refitted


@pytest.mark.parametrize(
    ("earlier", "job", "kind"),
    [("fraud", "busy", "example"), ("busy", "links", "event"), ("links", "fraud", "node")],
)
def test_a_model_is_not_judged_on_the_period_that_its_first_model_saw(bank, earlier, job, kind):
    first = train(bank, *JOBS[earlier], *QUICK, "--refit")
    done = millrace(
        "train", bank, *JOBS[job], "--init-from", first["model"], "--epochs", 1, "--json"
    )
    assert re.search(rf"trained on ([\d,]+) of the \1 test {kind}s", done.stderr)
    assert not json.loads(done.stdout)["test_measures"]


def test_ignoring_times_takes_an_edges_label_out_of_the_features(bank):
    inputs = []
    for flags in ([], ["--ignore-times"]):
        model = train(bank, *JOBS["bounced"], *QUICK, *flags)["model"]
        millrace("predict", model, "--output", "inputs", "--out", "in.csv", "--overwrite")
        inputs.append(Path("in.csv").read_text().splitlines()[0])
    assert ["rating" in header for header in inputs] == [True, False]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--target busy --sample-type labor", "cannot keep an example from later events"),
        ("--target busy --sample-type random_walk --model sage", "cannot keep an example"),
        ("--target busy --model gcn", "Choose --model sage or gat"),
        ("--target busy --degree-input", "would count later events"),
        ("--target busy --ignore-times", "at times of their own"),
        ("--target fraud --ignore-times --sample-type recent", "need times"),
        ("--task link --relation payments_shop", "none of their own"),
        ("--task link --relation transfers --valid-from 2020-01-01", "no event is left"),
        (
            "--task link --relation transfers --valid-from 2023-05-01 --test-from 2023-03-01",
            "comes last",
        ),
    ],
)
def test_what_could_leak_or_cannot_work_is_refused(bank, flags, cause):
    assert cause in millrace("train", bank, *flags.split(), status=2).stderr


def test_a_service_trains_and_predicts_at_a_time(bank, serve):
    service = serve()
    shutil.copytree(bank, "data/bank")
    job = service.json("submit", "bank", *JOBS["busy"], *QUICK, "--refit", "--wait")
    assert job["refitted"]
    service.json(
        "predict", job["job_id"], "--submit", "--at", "2023-04-01", "--out", "served.csv", "--wait"
    )
    predict(train(bank, *JOBS["busy"], *QUICK, "--refit"), "--at", "2023-04-01")
    assert Path("served.csv").read_text() == Path("out.csv").read_text()


def test_the_guide_forecasts_from_the_formula_1_tables_and_prints_what_it_shows(real):
    text = (ROOT / "docs/forecasting.md").read_text()
    shutil.copytree(real / "f1", "f1")
    Path("f1.yaml").write_text(re.search(r"```yaml\n(.*?)```", text, re.S)[1])
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.S))
    printed = run_script(script.replace(" train ", " train --epochs 3 "))
    shown = "".join(re.findall(r"```text\n(.*?)```", text, re.S)).splitlines()
    assert [start for start in shown if not any(line.startswith(start) for line in printed)] == []
    with open("next-races.csv") as file:
        assert len(list(csv.DictReader(file))) > 800
