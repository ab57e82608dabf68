"""Training and predicting with times."""

import csv
import json
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from bank import DAYS, JOBS, LINKS, TEST_DAY, draw_bank, import_bank, when
from harness import (
    FOREVER,
    ROOT,
    assert_as_if_unbroken,
    assert_equal_to_rounding,
    millrace,
    model_bytes,
    predicted_rows,
    run_script,
    train,
)
from market import write_table
from reference import cross_entropy
from safetensors import safe_open

QUICK = ["--fanout", 3, 3, "--hidden", 16, "--batch-size", 64, "--epochs", 2]


@pytest.mark.parametrize(
    ("job", "least"), {"fraud": 0.9, "bounced": 0.8, "busy": 0.8, "links": 0.9}.items()
)
def test_with_no_flag_it_learns_what_only_the_history_tells(bank, job, least):
    result = train(bank, *JOBS[job], "--epochs", 12)
    assert result["test_measures"]["roc_auc"] > least
    assert result["options"]["sample_type"] == "recent"


def test_an_undirected_link_has_one_score_with_times_or_without():
    tables = draw_bank(4)
    ends = tables["transfers"]["source"][:50], tables["transfers"]["target"][:50]
    write_table("pairs.csv", source=np.r_[*ends], target=np.r_[*ends[::-1]])
    import_bank("both-ways", tables, undirected=True)
    for flags in ([], ["--ignore-times"]):
        result = train("both-ways", *LINKS[:4], *flags, "--max-steps", 5)
        assert result["options"]["pair_features"]
        scores = [row["score"] for row in predicted_rows(result, "--pairs", "pairs.csv")]
        assert scores[:50] == scores[50:]


def test_yes_is_the_positive_class_even_where_it_is_the_commoner():
    tables = draw_bank(5)
    tables["payments"]["fraud"] = 1 - tables["payments"]["fraud"]
    assert train(import_bank("most", tables), *JOBS["fraud"], *QUICK)["positive_class"] == "1"


@pytest.mark.parametrize("sampler", ["recent", "uniform"])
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
    latest = predicted_rows(result)
    assert (len(latest), {row["time"] for row in latest}) == (150, {f"{when(DAYS - 0.25)}Z"})
    early = predicted_rows(result, "--at", "2023-02-01T01:00+01:00", "--output", "embeddings")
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
    flags = [import_bank("shifted", tables), *JOBS["fraud"], "--epochs", 30, "--patience", 3]
    flags += ["--threads", 1]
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
        np.mean(
            [float(row["probability_1"]) for row in predicted_rows(result, "--nodes", "web.csv")]
        )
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
    assert "Nothing is left to test on" in done.stderr
    assert not json.loads(done.stdout)["test_measures"]


def test_a_refitted_model_is_judged_on_the_labels_that_arrive_later():
    tables = draw_bank(0)
    payments = tables["payments"]
    import_bank("later", tables)
    is_known = payments["time"] <= when(DAYS - 15)
    payments["fraud"] = np.where(is_known, payments["fraud"].astype(str), "")
    first = train(import_bank("first", tables), *JOBS["fraud"], *QUICK, "--refit")
    done = millrace("evaluate", first["model"], "--dataset", "later", "--json")
    assert json.loads(done.stdout)["examples"] == {"valid": 0, "test": sum(~is_known)}


def test_fine_tuning_gets_the_rates_of_the_first_run(bank, graph):
    for flags, sized in (([bank, *JOBS["fraud"]], []), ([graph], []), ([graph], ["--hidden=128"])):
        first = train(*flags, *sized, "--max-steps", 1)
        again = train(*flags, "--max-steps", 1, "--init-from", first["model"])
        for key in ("lr", "dropout", "weight_decay", "fanout", "layer_norm", "degree_input"):
            assert again["options"][key] == first["options"][key]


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
        ("--target busy --model gcn", "Choose --model sage, gat or lightgcn"),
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
    predicted_rows(train(bank, *JOBS["busy"], *QUICK, "--refit"), "--at", "2023-04-01")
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


def test_a_list_of_nodes_is_read_from_the_column_that_is_named_for_their_type(bank):
    names = draw_bank(0)["accounts"]["account"][:3]
    write_table("list.csv", note=["x", "y", "z"], account_id=names, shop_id=[1, 2, 3])
    rows = predicted_rows(train(bank, *JOBS["busy"], *QUICK), "--nodes", "list.csv")
    assert [row["id"] for row in rows] == list(names)


def test_a_warning_of_drift_names_the_type(bank):
    tables = draw_bank(0)
    tables["payments"]["amount"] += 1000
    model = train(bank, *JOBS["fraud"], *QUICK)["model"]
    done = millrace("predict", model, "--dataset", import_bank("dear", tables), "--out", "out.csv")
    assert re.search(r'"amount" of "payments" in \S*dear is not as it was', done.stderr)


def test_a_forecast_of_values_reads_more_of_its_own_events_and_drops_nothing(bank):
    chosen = [train(bank, *JOBS[job], "--max-steps", 1)["options"] for job in ("spend", "busy")]
    assert [(each["fanout"], each["dropout"]) for each in chosen] == [([3, 40], 0), ([10, 10], 0.2)]


def test_pairs_are_read_from_the_columns_that_are_named_for_their_types():
    rng = np.random.default_rng(0)
    ends = rng.integers(30, size=(2, 600))
    write_table("plays.csv", user_id=ends[0], song_id=ends[1], time=when(np.arange(600)))
    millrace("dataset", "import", "plays.csv", "plays")
    result = train("plays", "--task", "link", "--max-steps", 2)
    write_table("pairs.csv", song_id=[2], user_id=[1])
    (row,) = predicted_rows(result, "--pairs", "pairs.csv")
    assert (row["source"], row["target"]) == ("1", "2")


def test_predict_says_which_time_it_took(bank):
    model = train(bank, *JOBS["busy"], "--max-steps", 1)["model"]
    assert (
        f"as of     {when(DAYS - 0.25)}Z" in millrace("predict", model, "--out", "out.csv").stderr
    )
