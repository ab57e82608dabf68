"""`millrace evaluate`, `compare` and `jobs --compare`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from bank import JOBS
from harness import SMALL, millrace, predicted_rows, train
from market import write_table

SHORT = [*SMALL, "--max-steps", 12]
NODES = 1500


def evaluate(result, *flags):
    return json.loads(millrace("evaluate", result["options"]["out"], *flags, "--json").stdout)


def import_town(name, label_of, *more, seed=0, first_id=0):
    """Each node has one neighbour. `label_of` gets its own columns and the neighbour's."""
    rng = np.random.default_rng(seed)
    columns = {key: rng.normal(size=NODES) for key in ("own", "theirs", "noise")}
    columns["town"] = rng.choice(["north", "south", "west"], NODES)
    ids, neighbor = first_id + np.arange(NODES), rng.permutation(NODES)
    labels = label_of(columns, {key: values[neighbor] for key, values in columns.items()})
    write_table(f"{name}.csv", id=ids, **columns, label=labels)
    np.savetxt(f"{name}.txt", np.c_[ids[neighbor], ids], fmt="%d")
    flags = ["--features", f"{name}.csv", "--id-column", "id", "--label-column", "label"]
    flags += ["--directed", *(["--task", "regression"] if labels.dtype == float else [])]
    millrace("dataset", "import", f"{name}.txt", name, *flags, *more)
    return dict(zip(map(str, ids), labels, strict=True))


def rows_of_the_test(result, dataset):
    rows = predicted_rows(result, "--dataset", dataset)
    return [rows[node] for node in np.fromfile(Path(dataset, "test_set.bin"), np.uint32)]


def by_a_neighbor(_own, near):
    return np.where(near["theirs"] > 0.8, "bad", "good")


@pytest.mark.parametrize("job", ["plain", "embeddings", "untimed links", *JOBS])
def test_on_its_own_dataset_a_model_gets_the_runs_figures(graph, bank, job):
    flags = {
        "plain": [graph, "--model", "gcn"],
        "embeddings": [graph, "--node-embeddings", 8],
        "untimed links": [graph, "--task", "link"],
    }.get(job) or [bank, *JOBS[job]]
    result = train(*flags, *SHORT, "--refit=false")
    measured = evaluate(result, "--importance", "--baselines")
    for key in ("valid_measures", "test_measures", "test_baseline", "test_adamic_adar"):
        # A model's record of its links takes one held-out link in a hundred for a known one.
        close = {"abs": 0.02} if job == "untimed links" else {"rel": 1e-4}
        for name, value in (result[key] or {}).items():
            assert measured[key][name] == pytest.approx(value, **close), (key, name)
    assert measured["beats_baseline"] == result["beats_baseline"]
    assert measured["test_without_graph"].keys() == result["test_measures"].keys()
    assert measured["test_without_graph"] != measured["test_measures"]
    assert any(each["cost"] != 0 for each in measured["importance"]["columns"])
    found = measured["diagnostics"]
    assert sum(each["examples"] for each in found["by_degree"]) == measured["examples"]["test"]
    for length in (10, 20) if "recall@10" in result["test_measures"] else ():
        recall = found["recall_by_k"]["model"][length - 1]
        assert recall == pytest.approx(measured["test_measures"][f"recall@{length}"])


@pytest.mark.parametrize("flags", [[], ["--model", "gcn"], ["--feature-dtype", "f16"]])
def test_importance_and_the_baseline_find_a_label_that_a_neighbors_column_decides(flags):
    import_town("town", by_a_neighbor)
    measured = evaluate(train("town", "--layers", 1, *flags), "--importance", "--baselines")
    costs = {each["name"]: each["cost"] for each in measured["importance"]["columns"]}
    assert costs.pop("theirs") > 0.25
    assert {"own", "noise", "town"} <= costs.keys()
    assert max(map(abs, costs.values())) < 0.06
    assert measured["importance"]["relations"][0]["cost"] > 0.15
    assert measured["test_without_graph"]["roc_auc"] == pytest.approx(0.5, abs=0.15)
    assert measured["test_measures"]["roc_auc"] > 0.8


def test_a_label_that_a_nodes_own_category_decides_needs_no_graph():
    import_town("town", lambda own, _near: np.where(own["town"] == "west", "bad", "good"))
    assert "gives the answer away" in millrace("train", "town", "--layers=1", "--out=run").stderr
    text = millrace("evaluate", "run", "--baselines", "--importance").stdout
    assert "gives the answer away" in text
    assert "The same model without the graph gets 1.000, which is no worse." in text
    assert text.split("lost when shuffled\n")[1].startswith("town ")


@pytest.mark.parametrize("dtype", ["f32", "int8"])
def test_on_other_data_the_figures_and_thresholds_are_those_of_predicts_probabilities(dtype):
    import_town("town", by_a_neighbor)
    labels = import_town("later", by_a_neighbor, "--feature-dtype", dtype, seed=1, first_id=NODES)
    result = train("town", *SHORT, "--balance-classes", "--feature-dtype", dtype)
    measured = evaluate(result, "--dataset", "later")
    rows = rows_of_the_test(result, "later")
    truth = np.array([labels[row["id"]] == "bad" for row in rows])
    scores = np.array([float(row["probability_bad"]) for row in rows])
    in_order = np.mean(scores[truth, None] > scores[~truth])
    assert measured["test_measures"]["roc_auc"] == pytest.approx(in_order, abs=1e-3)
    found = measured["diagnostics"]
    for point in found["thresholds"]:
        flagged = scores >= point["threshold"] * (1 - 1e-5)
        assert point["precision"] == pytest.approx(truth[flagged].mean())
        assert point["recall"] == pytest.approx(flagged[truth].mean())
    mean = sum(each["predicted"] * each["count"] for each in found["calibration"]) / len(rows)
    assert mean == pytest.approx(scores.mean(), rel=1e-4)
    bad = found["confusion"]["names"].index("bad")
    assert sum(found["confusion"]["counts"][bad]) == sum(truth)


def test_a_regression_keeps_its_own_units_on_data_that_have_moved():
    import_town("town", lambda own, _near: 100 + 10 * own["own"])
    labels = import_town("later", lambda own, _near: 130 + 20 * own["own"], seed=1, first_id=NODES)
    result = train("town", "--layers", 1)
    measured = evaluate(result, "--dataset", "later")
    rows = rows_of_the_test(result, "later")
    errors = np.array([labels[row["id"]] - float(row["label"]) for row in rows])
    assert measured["test_measures"]["mae"] == pytest.approx(abs(errors).mean(), rel=1e-3)
    assert measured["diagnostics"]["residuals"]["percentiles"][49] == pytest.approx(30, abs=3)


def test_no_example_that_the_model_trained_on_is_measured(own_graph):
    result = train(own_graph, *SHORT)
    trained, tested = (
        np.fromfile(own_graph / f"{split}_set.bin", np.uint32) for split in ("train", "test")
    )
    trained[:7], tested[:7] = tested[:7].copy(), trained[:7].copy()
    trained.tofile(own_graph / "train_set.bin")
    tested.tofile(own_graph / "test_set.bin")
    measured = evaluate(result, "--baselines")
    assert measured["examples"]["test"] == len(tested) - 7
    right = measured["test_without_graph"]["accuracy"] * (len(tested) - 7)
    assert right == pytest.approx(round(right))
    assert "the model trained on 7 of the" in measured["warnings"][0]


def test_a_refitted_model_quotes_its_run_and_is_refused_importance(graph):
    result = train(graph, "--task", "link", *SHORT)
    measured = evaluate(result)
    assert measured["test_measures"] == result["test_measures"]
    assert "the run's own figures" in measured["warnings"][-1]
    error = millrace("evaluate", result["options"]["out"], "--importance", status=2).stderr
    assert "--importance needs examples" in error


def test_a_refitted_runs_figures_are_not_quoted_for_other_labels():
    import_town("town", by_a_neighbor)
    import_town("changed", lambda own, _near: np.where(own["own"] > 0.8, "bad", "good"))
    run = train("town", *SHORT, "--refit")["options"]["out"]
    done = millrace("evaluate", run)
    assert "the run's own figures" in done.stderr
    assert "gives the answer away" not in done.stdout
    error = millrace("evaluate", run, "--dataset", "changed", status=2).stderr
    assert "no validation or test example that the model has not trained on" in error


def test_a_runs_pages_go_with_its_model_and_no_other_page_replaces_its_report(graph):
    train(graph, *SHORT, "--out", "run")
    for command in ("evaluate", "compare"):
        error = millrace(command, "run", "--report", "run/report.html", status=2).stderr
        assert "a run's own report" in error
    millrace("evaluate", "run")
    assert Path("run/evaluation.html").exists()
    train(graph, *SHORT, "--out", "run", "--overwrite")
    assert [page.name for page in Path("run").glob("*.html")] == ["report.html"]


def test_runs_that_predict_other_classes_get_tables_of_their_own(graph):
    import_town("town", by_a_neighbor)
    runs = [train(dataset, *SHORT)["options"]["out"] for dataset in (graph, "town")]
    groups = json.loads(millrace("compare", *runs, "--json").stdout)["groups"]
    assert [(group["subject"], group["metric"]) for group in groups] == [
        ("classification with 5 classes", "accuracy"),
        ('classification for "bad"', "roc_auc"),
    ]


def test_what_cannot_be_measured_is_refused_with_the_cause(graph):
    import_town("town", by_a_neighbor)
    import_town("renamed", lambda own, _near: np.where(own["own"] > 0, "high", "low"))
    run = train("town", *SHORT)["options"]["out"]
    assert "other classes" in millrace("evaluate", run, "--dataset", "renamed", status=2).stderr
    for command in ("evaluate", "compare"):
        assert "there is no" in millrace(command, graph, status=2).stderr
    Path(run, "result.json").write_text('{"options": [')
    assert "is not the result" in millrace("compare", run, status=2).stderr


def test_compare_ranks_by_validation_whatever_the_test_says_and_shows_what_differs(graph):
    for name, rate in {"slow": 0.0001, "fast": 0.02, "middling": 0.002}.items():
        train(graph, *SHORT, "--lr", rate, "--out", name)
    result = json.loads(Path("slow/result.json").read_text())
    result["test_measures"]["accuracy"] = 1
    Path("slow/result.json").write_text(json.dumps(result))
    (group,) = json.loads(millrace("compare", "slow", "fast", "middling", "--json").stdout)[
        "groups"
    ]
    assert [run["run"] for run in group["runs"]] == ["fast", "middling", "slow"]
    assert (group["runs"][0]["options"], group["notes"]) == ({"lr": 0.02}, [])


def test_compare_says_when_the_data_or_the_splits_differ_and_not_when_only_options_do(graph):
    for name in ("features", "split"):
        shutil.copytree(graph, name)
    np.memmap("features/feat.bin", np.float32, "r+")[0] += 1
    for one, other in (("valid", "test"), ("test", "valid")):
        nodes = np.memmap(f"split/{one}_set.bin", np.uint32, "r+")
        nodes[0] = np.fromfile(graph / f"{other}_set.bin", np.uint32)[0]
    train(graph, *SHORT, "--out", "first")

    def notes(*flags):
        run = train(*flags, *SHORT)["options"]["out"]
        return " ".join(
            json.loads(millrace("compare", "first", run, "--json").stdout)["groups"][0]["notes"]
        )

    assert notes(graph, "--feature-dtype", "f16", "--model", "gcn", "--downsample", 0.5) == ""
    assert notes("features").count("differ") == notes("split").count("differ") == 1
    assert "features differ" in notes("features")
    assert "validation examples differ" in notes("split")


def test_a_servers_jobs_are_ranked_and_their_reports_are_fetched(serve):
    service = serve()
    ids = [
        service.run("submit", "graph", *SHORT, "--lr", rate).stdout.strip() for rate in (0.02, 1e-4)
    ]
    service.run("watch", ids[0])
    service.run("watch", ids[1])
    lines = service.run("jobs", "--compare").stdout.splitlines()
    assert lines[1].split() == ["run", "validation", "baseline", "test", "time", "lr"]
    assert [line.split()[0] for line in lines[2:]] == ids
    service.run("fetch", ids[0], "--out", "fetched")
    assert "The model beats the baseline" in Path("fetched/report.html").read_text()
