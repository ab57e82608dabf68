"""Raw columns become a model's inputs, and the model takes next month's table."""

import json
import re
from datetime import timedelta

import numpy as np
import pytest
from accounts import QUICK, accounts, column, import_table, predicted
from harness import millrace, train


@pytest.fixture
def scores():
    """Of the model in "run", on the table that it was trained on."""
    import_table(accounts(), "data")
    train("data", *QUICK, "--out", "run")
    return predicted("run")


def refused(dataset):
    return millrace("predict", "run", "--dataset", dataset, "--out", "x.csv", status=2).stderr


def test_inputs_are_scaled_named_and_flag_what_is_missing(scores):
    table, inputs = accounts(), predicted("run", "--output", "inputs")
    values = {name: column(inputs, name, table["id"]) for name in inputs["acct-0"]}
    known = np.array(table["amount"]) != ""
    assert values["amount missing"].tolist() == (~known).tolist()
    amount = values["amount"][known]
    assert (amount.mean(), amount.std()) == pytest.approx((0, 1), abs=0.05)
    logarithms = np.log([float(cell) for cell in table["amount"] if cell])
    assert np.corrcoef(amount, logarithms)[0, 1] > 0.98
    assert values["country=US"].tolist() == [each == "US" for each in table["country"]]
    assert values["verified"].tolist() == [each == "true" for each in table["verified"]]
    assert max(np.abs(each).max() for each in values.values()) < 7


def test_a_date_keeps_only_the_cycles_that_the_training_labels_follow():
    table = accounts()
    days = np.array(table["opened"], "datetime64[D]").astype(int)
    table["split"] = np.resize(["train", "test"], 1500)
    follows = np.where(table["split"] == "train", days % 7 < 2, days % 365 < 100)
    import_table(table | {"label": follows.astype(int)}, "data")
    train("data", "--max-steps", 1, "--out", "run")
    inputs = predicted("run", "--output", "inputs")
    assert [name for name in inputs["acct-0"] if " sin " in name] == ["opened sin 7d"]
    waves = column(inputs, "opened sin 7d", table["id"])
    np.testing.assert_allclose(waves, np.sin(2 * np.pi * days / 7), atol=1e-5)


def test_another_order_letter_case_or_extra_column_changes_no_prediction(scores):
    table = accounts()
    later = {"id": table["id"], "note": range(1500)}
    later |= {name.upper(): table[name] for name in ("verified", "opened", "country", "amount")}
    import_table(later, "later")
    assert predicted("run", "--dataset", "later") == scores


def test_a_new_category_and_a_changed_spread_leave_the_other_rows_alone(scores):
    table = accounts(3000)
    table["country"][1500:] = ["AT"] * 1500
    table["amount"][1500:] = ["1e30"] * 1500
    old = accounts()["id"]
    before = predicted("run", "--output", "inputs")
    import_table(table, "later")
    after = predicted("run", "--dataset", "later", "--output", "inputs")
    for name in before["acct-0"].keys() - {"degree"}:
        assert column(after, name, old).tolist() == column(before, name, old).tolist(), name
    new = after["acct-2000"]
    assert [float(new[f"country={each}"]) for each in ("DE", "FR", "US")] == [0, 0, 0]
    assert float(new["amount"]) == column(before, "amount").max()
    assert len(predicted("run", "--dataset", "later")) == 3000


def test_later_dates_are_read_as_ages_and_a_column_that_has_drifted_is_named(scores):
    def warnings(dataset):
        command = ["predict", "run", "--dataset", dataset, "--out", f"{dataset}.csv", "--json"]
        return json.loads(millrace(*command).stdout)["warnings"]

    import_table(accounts(seed=1), "alike")
    assert warnings("alike") == []
    table = accounts()
    table["opened"] = [day + timedelta(10_000) for day in table["opened"]]
    import_table(table | {"amount": [""] * 1500, "country": ["AT"] * 1500}, "later")
    amount, country, opened = warnings("later")
    assert re.search('"amount" .* 100% of the nodes lack it', amount)
    assert re.search('"country" .* 100% of its values are new', country)
    assert re.search('"opened" .* read.* as ages', opened)
    then = column(predicted("run", "--output", "inputs"), "opened")
    now = column(predicted("run", "--dataset", "later", "--output", "inputs"), "opened")
    np.testing.assert_allclose(now, then, atol=0.5)


def test_what_stood_for_a_missing_value_in_training_does_so_later_with_no_flag():
    table = accounts()
    table["amount"] = [cell or -999 for cell in table["amount"]]
    table["country"][:100] = ["XX"] * 100
    import_table(table, "data", "--missing=-999,XX")
    train("data", "--max-steps", 5, "--out", "run")
    import_table(table, "later")
    assert predicted("run", "--dataset", "later") == predicted("run")


def test_a_stand_in_date_leaves_the_real_ones_their_spread():
    table = accounts()
    table["opened"][1000:] = ["9999-12-31"] * 500
    import_table(table, "data")
    train("data", "--max-steps", 1, "--out", "run")
    assert column(predicted("run", "--output", "inputs"), "opened", table["id"][:1000]).std() > 0.4


def test_a_column_that_is_absent_or_of_another_kind_is_refused_by_name(scores):
    table = accounts()
    import_table({name: table[name] for name in table.keys() - {"amount"}}, "fewer")
    assert 'lacks the column "amount"' in refused("fewer")
    import_table(table | {"amount": table["country"]}, "words")
    assert 'numbers in column "amount"' in refused("words")


def test_a_table_that_was_imported_another_way_is_refused():
    table = accounts()
    import_table(table, "data", "--fill", 0, "--undirected")
    train("data", *QUICK, "--out", "run")
    import_table(table, "filled", "--fill", -999, "--undirected")
    assert "--fill 0" in refused("filled")
    import_table(table, "directed", "--fill", 0)
    assert "with --undirected" in refused("directed")


def test_half_precision_never_sees_a_raw_amount():
    table = accounts()
    assert max(float(cell or 0) for cell in table["amount"]) > 65504
    import_table(table, "data")
    assert train("data", *QUICK, "--feature-dtype", "f16")["test_measures"]["roc_auc"] > 0.93


def test_a_column_of_unix_times_costs_nothing():
    random = np.random.default_rng(0)
    x = random.normal(size=1000)
    table = {
        "id": range(1000),
        "x": x,
        "created": 1_700_000_000 + random.integers(10**7, size=1000),
    }
    import_table(table | {"label": (x > 0).astype(int)}, "data")
    assert train("data", *QUICK, "--hidden", 32)["test_accuracy"] > 0.9
    message = millrace("train", "data", *QUICK, "--hidden", 32, "--no-scaling", status=1).stderr
    assert "training diverged" in message
