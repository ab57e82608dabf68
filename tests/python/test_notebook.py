"""Importing, training and predicting from Python, with no server."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import millrace
import nbclient
import nbformat
import numpy as np
import pandas as pd
import polars as pl
import pytest
from history import import_shop, shop_tables
from processes import descendants, eventually, running
from program import run

EXAMPLES = Path(__file__).parents[2] / "examples"


def accounts():
    random = np.random.default_rng(0)
    nodes = pd.DataFrame(
        {"id": [f"a{k}" for k in range(600)], "balance": random.normal(0, 1e5, 600)}
    )
    nodes["plan"] = random.choice(["free", "pro", None], 600)
    nodes["status"] = np.where(nodes.balance > 5e4, "fraud", "legit")
    return nodes, pd.DataFrame(random.choice(nodes.id, (2000, 2)), columns=["source", "target"])


def import_accounts(edges, nodes, **options):
    options |= {"features": nodes, "labels": nodes, "label_column": "status", "undirected": True}
    return millrace.import_dataset(edges, "bank", **options)


def files_of(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.bin")}


def test_frames_import_as_their_files_do_and_a_cell_runs_twice(capsys):
    nodes, edges = accounts()
    nodes.to_csv("nodes.csv", index=False)
    edges.to_csv("edges.csv", index=False)
    flags = ["--features=nodes.csv", "--labels=nodes.csv", "--label-column=status", "--undirected"]
    run("dataset", "import", "edges.csv", "expected", *flags)
    for tables in [
        (edges, nodes),
        (edges.sample(frac=1), nodes.set_index("id")),
        (pl.from_pandas(edges), pl.from_pandas(nodes)),
        ("edges.csv", Path("nodes.csv")),
    ]:
        assert files_of(import_accounts(*tables)) == files_of("expected")
        assert "/millrace-" not in capsys.readouterr().out
    with pytest.raises(ValueError, match=r"already holds a dataset.*pass `overwrite`"):
        millrace.import_dataset(edges, "expected")


def test_a_refusal_names_the_frame_and_leaves_the_dataset():
    nodes, edges = accounts()
    before = files_of(import_accounts(edges, nodes))
    with pytest.raises(ValueError, match=r"^features\b.*a7"):
        import_accounts(edges, pd.concat([nodes, nodes[7:8]]))
    with pytest.raises(ValueError, match="features cannot be read"):
        import_accounts(edges, nodes.assign(plan=[1, "a"] * 300))
    assert files_of("bank") == before


def test_a_run_gives_its_figures_its_history_and_predictions(capsys):
    nodes, edges = accounts()
    done = millrace.train(
        import_accounts(edges, nodes),
        epochs=20,
        fanout=[3, 3],
        learning_rate=0.02,
        layer_norm=False,
    )
    assert "100%" in capsys.readouterr().err
    options = done.result["options"]
    assert (options["fanout"], options["lr"], options["layer_norm"]) == ([3, 3], 0.02, False)
    assert done.metrics["test_accuracy"] > 0.9 > done.metrics["test_baseline_accuracy"]
    assert done.history.epoch.tolist() == list(range(1, 21))
    assert done.history.valid_roc_auc.max() == pytest.approx(done.metrics["valid_roc_auc"])
    everyone = millrace.Run(done.folder).predict().set_index("id")
    assert (everyone["class"][nodes.id].to_numpy() == nodes.status).mean() > 0.9
    for listed in (["a9", "a3"], nodes.id[[9, 3]], nodes.loc[[9, 3]]):
        pd.testing.assert_frame_equal(
            done.predict(listed).set_index("id"), everyone.loc[["a9", "a3"]]
        )
    with pytest.raises(ValueError, match="nobody"):
        done.predict(["nobody"])
    with pytest.raises(ValueError, match="batch_size"):
        millrace.train("bank", batch_size=0)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_schema_of_frames_gives_suggestions_and_scores():
    done = millrace.train(import_shop(*shop_tables()), task="link", max_steps=5, progress=False)
    assert done.predict([3], top_k=2)[["source", "rank"]].to_numpy().tolist() == [[3, 1], [3, 2]]
    scored = done.predict(pairs=[(39, 1), (38, 2)])
    assert scored[["source", "target"]].to_numpy().tolist() == [[39, 1], [38, 2]]


@pytest.mark.filterwarnings("ignore:the dataset has no labels")
def test_a_frame_whose_index_and_positions_disagree_is_refused():
    edges = {"sources": [0, 1], "targets": [1, 2]}
    frame = pd.DataFrame({"size": [1.5, 2.5, 3.5]}).sort_values("size", ascending=False)
    with pytest.raises(ValueError, match="rename_axis"):
        millrace.import_dataset(edges, "graph", features=frame)
    with pytest.raises(ValueError, match="rename_axis"):
        millrace.import_dataset({"nodes": {"things": frame}}, "graph")
    with pytest.raises(ValueError, match="nodes must be a dict"):
        millrace.import_dataset({"nodes": [frame]}, "graph")
    millrace.import_dataset(edges, "graph", features=frame.rename_axis("id"), accept="shared-ids")
    loader = millrace.NeighborLoader("graph", [1], batch_size=3, no_scaling=True)
    (batch,) = loader
    np.testing.assert_array_equal(batch.x[:, 0], loader.ids() + 1.5)


@pytest.mark.filterwarnings("ignore")
def test_a_header_may_be_denied_with_false():
    Path("edges.csv").write_text("from,to\nto,c\nc,from\n")
    for header, edges in ((False, 3), (True, 2)):
        millrace.import_dataset("edges.csv", "graph", header=header)
        assert len(millrace.LinkNeighborLoader("graph", [1])) == edges


def test_a_targets_times_may_be_a_file_a_frame_or_a_list():
    times = pd.date_range("2024-01-10", periods=8, freq="10D")
    pd.DataFrame({"time": times}).to_csv("at.csv", index=False)
    target = {"for": "users", "from": "bought", "label": "count(*) > 1", "within": "5d"}
    found = [
        files_of(import_shop(*shop_tables(), {"busy": target | {"at": at}}) / "targets" / "0")
        for at in ("at.csv", pd.DataFrame({"time": times}), times)
    ]
    assert found[0] == found[1] == found[2] != {}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pairs_are_the_rows_or_the_columns_of_an_array():
    _, edges = accounts()
    trained = millrace.train(millrace.import_dataset(edges, "bank"), epochs=1, refit=False)
    pairs = edges.to_numpy()[:3]
    for given, options, count in [
        (pairs, {}, 3),
        (pairs.T, {}, 3),
        (pairs[:2].T, {"edges_in": "columns"}, 2),
        ([tuple(pair) for pair in pairs[:2]], {}, 2),
    ]:
        scored = trained.predict(pairs=given, **options)
        np.testing.assert_array_equal(scored[["source", "target"]], pairs[:count])
    for options in ({"pairs": pairs[:2]}, {"out": "p.csv"}, {"nodes": "a3"}):
        with pytest.raises(ValueError, match=r"edges_in|no out|pass a list"):
            trained.predict(**options)


def test_a_missing_command_is_named(monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    with pytest.raises(FileNotFoundError, match="`millrace`, which is not on the PATH"):
        millrace.train("bank")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_job_ends_with_python_and_saves_its_model(number):
    run("dataset", "generate", "graph", "--nodes", 1000)
    code = "import millrace; millrace.train('graph', epochs=1_000_000, out='run')"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as script:
        eventually(lambda: any(file.stat().st_size for file in Path("run").glob("history.*")))
        started = set(descendants(of=script.pid))
        script.send_signal(number)
    eventually(lambda: not started & running().keys())
    assert millrace.Run("run").result["state"] == "cancelled"
    assert Path("run/model.safetensors").exists()


def test_the_example_notebook_runs_twice():
    notebook = nbformat.read(EXAMPLES / "accounts.ipynb", as_version=4)
    notebook.cells += notebook.cells[:3]
    nbclient.execute(notebook, cwd=".")
    shown = [
        out.data["text/plain"]
        for cell in notebook.cells
        for out in cell.get("outputs", [])
        if "data" in out
    ]
    assert any("probability_fraud" in text for text in shown)
    (result,) = Path("millrace-runs").glob("*/result.json")
    assert json.loads(result.read_text())["beats_baseline"]


def test_the_optuna_example_chooses_by_validation():
    run("dataset", "generate", "graph", "--nodes", 500)
    command = [
        sys.executable,
        EXAMPLES / "tune_with_optuna.py",
        "graph",
        "--trials=3",
        "--epochs=2",
    ]
    chosen = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    runs = [millrace.Run(folder) for folder in Path("millrace-runs").iterdir()]
    assert len(runs) == 3
    assert repr(min(runs, key=lambda each: each.metrics["valid_loss"])) in chosen
