"""Nothing of the future reaches a model's weights or its predictions."""

import itertools
import json

import numpy as np
import pytest
from bank import JOBS, TEST_DAY, draw_bank, import_bank, when, with_another_future
from harness import millrace, predicted_rows, train
from market import write_table
from random_history import TEST, History
from safetensors.numpy import load_file

MODELS = [["--aggregation", each] for each in ("mean", "sum", "max")] + [["--model", "gat"]]
SAMPLERS = [["--sample-type", each] for each in ("recent", "uniform", "uniform_replace")]
VARIANTS = [[*model, *sampler] for model, sampler in itertools.product(MODELS, SAMPLERS)]


def weights_of(result, other=None):
    """Of embeddings, the rows of the nodes that the other model has too."""
    weights, theirs = load_file(result["model"]), load_file((other or result)["model"])
    for name in [name for name in weights if name.endswith(".ids")]:
        _, shared, _ = np.intersect1d(weights.pop(name), theirs[name], return_indices=True)
        assert len(shared) > 0
        rows = name.removesuffix("ids") + "weight"
        weights[rows] = weights[rows][shared]
    return {name: hash(values.tobytes()) for name, values in weights.items()}


def assert_the_future_changes_no_bit(flags, now, later, listed):
    """Of three datasets, `retested` differs from `first` in its test, and `changed` after `now`."""
    flags = [*flags, "--max-steps", 12, "--threads", 1, "--refit=false"]
    first, second = train("first", *flags), train("retested", *flags)
    assert weights_of(second, first) == weights_of(first, second)
    assert second["valid_measures"] == first["valid_measures"]
    assert second["test_measures"] != first["test_measures"]

    def rows(dataset, time):
        found = predicted_rows(first, "--dataset", dataset, "--at", time, "--threads", 1, *listed)
        return sorted(tuple(row.values()) for row in found)

    before = rows("first", now)
    assert len(before) >= 20
    assert rows("changed", now) == before
    assert rows("changed", later) != rows("first", later)


@pytest.mark.parametrize("seed", range(len(VARIANTS)))
def test_the_future_changes_no_bit_on_a_random_schema(seed):
    history, step = History(seed), 40 + 10 * seed
    tables = history.draw(seed)
    for name, rows in {
        "first": tables,
        "retested": history.draw(seed + 100, tables, after=TEST - 1),
        "changed": history.draw(seed + 200, tables, after=step),
    }.items():
        millrace("dataset", "import", history.write(f"{name}-tables", rows), name)
    ends = history.relations[0].ends.items()
    oldest = {end: tables[name]["id"][tables[name]["step"] == 0][:20] for end, name in ends}
    write_table("pairs.csv", source=oldest["source"], target=np.roll(oldest["target"], 1))
    assert_the_future_changes_no_bit(
        [*history.flags(), *VARIANTS[seed], "--fanout", 3, 3, 3, "--hidden", 16],
        history.when(step),
        history.when(step + 30),
        ["--pairs", "pairs.csv"] if history.job == "links" else [],
    )


@pytest.mark.parametrize(("seed", "job"), list(enumerate(JOBS)))
def test_the_future_changes_no_bit_on_a_banks_tables(seed, job):
    """These have a column of dates, times taken from a reference, and a type without a file."""
    tables, day = draw_bank(seed, payments=1500, transfers=1000), 40 + 20 * seed
    for name, rows in {
        "first": tables,
        "retested": with_another_future(tables, TEST_DAY - 0.01, seed + 100),
        "changed": with_another_future(tables, day, seed + 200),
    }.items():
        import_bank(name, rows, undirected=seed % 2 == 0)
    known = tables["accounts"]["account"][tables["accounts"]["opened"] <= when(0)]
    shop = tables["payments"]["shop"][tables["payments"]["time"].argmin()]
    targets = np.roll(known, 1) if job == "links" else [shop] * len(known)
    write_table("pairs.csv", source=known, target=targets)
    assert_the_future_changes_no_bit(
        [*JOBS[job], *VARIANTS[5 * seed % len(VARIANTS)]],
        when(day),
        when(day + 30),
        ["--pairs", "pairs.csv"] if job in ("links", "visits") else [],
    )


def import_events(name, label, size, task="classification"):
    """Events at the ticks 0 to 299, of which the last 50 are the test."""
    rows = np.arange(300)
    write_table("events.csv", id=rows, time=rows, user=rows % 7, y=label, size=size)
    target = {"for": "events", "label_column": "y", "task": task}
    schema = {
        "nodes": {"users": {}, "events": {"file": "events.csv", "references": {"user": "users"}}},
        "targets": {"y": target | {"valid_from": 200, "test_from": 250}},
    }
    with open("events.yaml", "w") as file:
        json.dump(schema, file)
    return millrace("dataset", "import", "events.yaml", name)


KINDS = np.arange(300) % 3
SIZES = KINDS + np.random.default_rng(0).uniform(0, 0.2, 300)
TESTED = np.arange(300) >= 250


def test_a_class_that_only_the_test_has_counts_as_wrong_until_a_refit_learns_it():
    labels = np.array(["cat", "dog", "eel"])[KINDS]
    import_events("plain", labels, SIZES)
    import_events("late", np.where(TESTED & (KINDS == 0), "ant", labels), SIZES)
    plain, late = train("plain", "--epochs", 30), train("late", "--epochs", 30)
    assert weights_of(late) == weights_of(plain)
    assert plain["test_measures"]["accuracy"] == 1
    assert late["test_measures"]["accuracy"] == pytest.approx(np.mean(KINDS[TESTED] != 0))
    for result, classes in ((late, 3), (train("late", "--epochs", 2, "--refit"), 4)):
        columns = list(predicted_rows(result, "--output", "probabilities")[0])
        assert [name[-3:] for name in columns[3:]] == ["cat", "dog", "eel", "ant"][:classes]


def test_a_tag_that_only_the_test_has_is_left_out_with_a_warning():
    labels = np.array(["b", "b;c", "d"])[KINDS]
    done = import_events("late", np.where(TESTED, "a;b", labels), SIZES, "multilabel")
    assert 'only the test period has 1 of the labels, such as "a"' in done.stderr
    import_events("plain", labels, SIZES, "multilabel")
    assert weights_of(train("late", "--epochs", 2)) == weights_of(train("plain", "--epochs", 2))


def test_the_test_has_no_say_in_the_offset_of_values_that_are_far_from_zero():
    labels, sizes = 1e12 + KINDS, 1e12 + SIZES
    import_events("plain", labels, sizes, "regression")
    import_events("late", labels - 1e3 * TESTED, sizes - 1e3 * TESTED, "regression")
    assert weights_of(train("late", "--epochs", 2)) == weights_of(train("plain", "--epochs", 2))


def test_numbers_that_only_later_words_would_make_a_category_are_refused():
    import_events("late", KINDS, np.where(TESTED, "3+", (KINDS % 2).astype(str)))
    assert "later rows make it a category" in millrace("train", "late", status=2).stderr


@pytest.mark.parametrize("job", ["bounced", "links"])
def test_an_event_sees_neither_itself_nor_a_copy_at_its_own_instant(job):
    tables, rng = draw_bank(1), np.random.default_rng(1)
    names = tables["accounts"]["account"][:70]
    columns = tables["transfers"] | {end: rng.choice(names, 2000) for end in ("source", "target")}
    columns["rating"] = rng.choice([-1, 1], 2000)
    tables["transfers"] = {name: np.r_[values, values] for name, values in columns.items()}
    tables["transfers"]["transfer"] = np.arange(4000)
    result = train(import_bank("noise", tables), *JOBS[job], "--epochs", 6)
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
    result = train(import_bank("closing", tables), *JOBS["fraud"], "--layers", 2, "--epochs", 4)
    # An account's earlier fraud rules out another, and tells that much.
    assert result["test_measures"]["roc_auc"] < 0.95
