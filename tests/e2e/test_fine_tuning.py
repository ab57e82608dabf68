"""--init-from goes on from an earlier model, and never tests on what that one trained on."""

from accounts import QUICK, accounts, import_table, predicted
from harness import SMALL, millrace, model_bytes, train
from serving import QUICK as QUICK_JOB

ARCHITECTURE = ("model", "heads", "hidden", "fanout", "layer_norm", "residual", "degree_input")


def test_it_takes_the_first_models_architecture(graph):
    flags = [
        "--model=gat",
        "--heads=2",
        "--hidden=8",
        "--fanout=3,3,3",
        "--residual",
        "--layer-norm",
    ]
    first = train(graph, *flags, "--max-steps", 2, "--out", "first")["options"]
    second = train(graph, "--init-from", "first", "--max-steps", 2)["options"]
    assert [second[key] for key in ARCHITECTURE] == [first[key] for key in ARCHITECTURE]
    message = millrace("train", graph, "--init-from", "first", "--hidden", 16, status=2).stderr
    assert '--hidden "8" (now 16)' in message


def test_a_grown_table_keeps_its_sides_and_the_first_models_encoders():
    first = import_table(accounts(), "yesterday")
    train("yesterday", *QUICK, "--out", "first")
    grown = import_table(accounts(2500), "today")
    assert all(set(old) < set(new) for old, new in zip(first.splits, grown.splits, strict=True))
    result = train("today", "--init-from", "first", "--max-steps", 1, "--lr", 1e-9, "--out", "next")
    assert result["test_measures"]["roc_auc"] > 0.93
    assert result["warnings"] == []
    inputs = predicted("next", "--output", "inputs")
    assert inputs == predicted("first", "--dataset", "today", "--output", "inputs")


def test_nodes_that_any_earlier_model_trained_on_are_left_out_of_the_test():
    trained = set()
    for seed in range(3):
        dataset = import_table(accounts(), f"data{seed}", "--seed", seed)
        earlier = ["--init-from", f"run{seed - 1}"] if seed else []
        result = train(dataset.folder, *earlier, "--epochs", 2, "--out", f"run{seed}")
        training, _valid, test = dataset.splits
        rows, labels = predicted(f"run{seed}"), dataset.labels
        fresh = [rows[node]["class"] == labels[node] for node in test if node not in trained]
        assert round(result["test_accuracy"] * len(fresh), 3) == sum(fresh)
        left_out = f"trained on {len(test) - len(fresh)} of the {len(test)} test nodes"
        assert any(left_out in each for each in result["warnings"]) == bool(seed)
        trained |= set(training)


def test_links_keep_the_first_models_held_out_edges_under_another_seed(graph):
    flags = [graph, "--task", "link", "--max-steps", 1, "--loss", "logistic", "--refit=false"]
    first = train(*flags, *SMALL, "--edge-split", "0.9,0.05,0.05", "--out", "first")
    second = train(*flags, "--init-from", "first", "--seed", 7, "--out", "second")
    assert second["options"]["edge_split"] == first["options"]["edge_split"]
    assert b"by ids and seed 0" in model_bytes(second)
    other = ["--init-from", "first", "--edge-split", "0.5,0.2,0.3"]
    assert "--edge-split 0.9,0.05,0.05" in millrace("train", *flags, *other, status=2).stderr


def test_what_was_trained_on_is_remembered_through_a_model_of_another_task():
    import_table(accounts(), "data")
    import_table(accounts(), "redrawn", "--seed", 1)
    links = ["--task", "link", "--max-steps", 1]
    train("data", "--max-steps", 1, "--out", "a")
    train("data", *links, "--init-from", "a", "--seed", 3, "--out", "b")
    nodes = train("redrawn", "--max-steps", 1, "--init-from", "b", "--out", "c")
    assert any("so those are left out" in each for each in nodes["warnings"])
    assert b"by ids and seed 3" in model_bytes(train("data", *links, "--init-from", "c"))


def test_a_server_starts_from_a_jobs_model_as_train_does_from_its_file(serve, tmp_path):
    service = serve()
    first = service.submit()
    assert service.ending(first) == "succeeded"
    second = service.json("submit", "graph", "--init-from", first, "--epochs", 1, "--wait")
    assert second["options"]["hidden"] == QUICK_JOB["hidden"]
    (tmp_path / "first.safetensors").write_bytes(service.model(first))
    local = ["--init-from", "first.safetensors", "--threads", second["options"]["threads"]]
    result = train(service.root / "graph", *local, "--epochs", 1)
    assert result["test_measures"] == second["test_measures"]
