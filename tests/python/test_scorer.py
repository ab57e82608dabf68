import re
import subprocess

import millrace
import numpy as np
import pandas as pd
import pytest
from google.protobuf.struct_pb2 import Struct
from millrace.scorer import row_of
from program import PROGRAM

BIG = 1 << 60


@pytest.fixture
def served(monkeypatch, tmp_path):
    """With ids that a double cannot hold, and a token that the server makes."""
    monkeypatch.setenv("HOME", str(tmp_path))
    random = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": BIG + np.arange(200), "amount": random.normal(size=200)})
    nodes["opened"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(200), "D")
    nodes["label"] = np.where(nodes.amount > 0, "high", "low")
    edges = pd.DataFrame(BIG + random.integers(200, size=(600, 2)), columns=["source", "target"])
    options = {"features": nodes, "labels": nodes, "label_column": "label"}
    run = millrace.train(millrace.import_dataset(edges, "bank", **options), epochs=2)
    command = [PROGRAM, "serve-model", run, "--listen=127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            ready = next(line for line in server.stderr if "ready to score" in line)
            with millrace.Scorer(re.search(r"on ([\d.:]+)", ready)[1]) as scorer:
                yield scorer, run, nodes, edges
        finally:
            server.terminate()


def test_a_value_that_is_named_like_an_id_keeps_its_fraction():
    result = Struct()
    result.update({"id": 7, "target": 2.5})
    assert repr(row_of(result, ["id", "target"])) == "{'id': 7, 'target': 2.5}"


def test_the_client_takes_pandas_values_and_gives_predicts_rows(served):
    scorer, run, nodes, edges = served
    expected = run.predict(nodes.id[:20].to_numpy())
    found = pd.DataFrame(scorer.score(nodes.id[:20]))
    assert found.id.astype(np.int64).tolist() == expected.id.tolist()
    assert list(found) == list(expected)
    np.testing.assert_allclose(found.iloc[:, -1], expected.iloc[:, -1], rtol=1e-4)
    twin = {
        "features": nodes.loc[7, ["amount", "opened"]],
        "neighbors": edges.source[edges.target == BIG + 7].to_numpy(),
    }
    (answer,) = scorer.score([twin])
    assert (answer["id"], answer["class"]) == (None, found["class"][7])
    assert answer["probability"] == pytest.approx(found.probability[7], rel=1e-4)
    missing = {"features": {"amount": np.nan, "opened": pd.NaT}}
    assert scorer.score([missing]) == scorer.score([{}])
    assert scorer.reload() == scorer.model()
    with pytest.raises(millrace.ServerError, match="no id 5") as refusal:
        scorer.score([5])
    assert refusal.value.code == "NOT_FOUND"
