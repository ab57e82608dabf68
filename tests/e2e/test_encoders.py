"""Raw columns become a model's inputs, and the model takes next month's table."""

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
    days = np.array(table["opened"], "datetime64[D]").astype(int)
    np.testing.assert_allclose(values["opened sin 7d"], np.sin(2 * np.pi * days / 7), atol=1e-5)
    assert max(np.abs(each).max() for each in values.values()) < 7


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
