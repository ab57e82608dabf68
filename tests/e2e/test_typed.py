"""Training and predicting on graphs with node types."""

import csv
import json
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import (
    FOREVER,
    assert_as_if_unbroken,
    assert_equal_to_rounding,
    millrace,
    model_bytes,
    scrape,
    train,
)
from market import SCHEMA, write_market, write_table
from reference import cross_entropy
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from serving import segments
from typed_reference import Edges, TypedReference

QUICK = ["--fanout", 3, 3, "--hidden", 16, "--batch-size", 64, "--epochs", 2]
SPENDER, FRAUD, STARS = (["--target", name] for name in ("spender", "fraud", "stars"))
LINKS = ["--task", "link", "--relation", "pays"]


def predict(result, *flags, out="out.csv"):
    millrace("predict", result["model"], *flags, "--out", out, "--overwrite")
    if out.endswith(".npy"):
        return np.load(out)
    with open(out) as file:
        return list(csv.DictReader(file))


def loss_on_test(market, target, logits):
    manifest = json.loads((market / "manifest.json").read_text())
    folder = market / f"targets/{[each['name'] for each in manifest['targets']].index(target)}"
    tested = np.fromfile(folder / "test_set.bin", "u4")
    return cross_entropy(logits[tested], np.fromfile(folder / "label.bin", "i8")[tested]).mean()


def test_info_shows_the_types_relations_and_targets_and_check_reads_every_part(market):
    text = millrace("dataset", "check", market).stdout
    for line in [
        "type      towns: 7 nodes, no features",
        "relation  pays, from users to shops: 3,000 edges, 1 feature in f32, reversed as rev_pays",
        "target    stars, for pays: 1 value an edge",
    ]:
        assert line in text
    info = json.loads(millrace("dataset", "info", market, "--json").stdout)
    assert {each["name"]: each["nodes"] for each in info["node_types"]} == {
        "users": 400,
        "shops": 60,
        "towns": 7,
    }
    assert (len(info["relations"]), info["edges"]) == (6, 2 * (3000 + 800 + 60))
    for name in ["indices.bin", "edge_rows.bin", "edge_targets.bin"]:
        damaged = shutil.copytree(market, name)
        path = sorted(Path(damaged).rglob(name))[0]
        np.full(path.stat().st_size // 4, 5000, "u4").tofile(path)
        assert (
            f"{path} holds node id 5,000" in millrace("dataset", "check", damaged, status=2).stderr
        )
    Path(shutil.copytree(market, "lost"), "edges/0/manifest.json").unlink()
    assert "manifest.json is missing" in millrace("dataset", "check", "lost", status=2).stderr


@pytest.mark.parametrize(
    ("target", "flags"),
    [
        ("spender", "--layers 3 --residual"),
        ("spender", "--model gat --heads 2 --layer-norm --hidden 8 --fanout 4,4,4"),
        ("fraud", "--aggregation max --hidden 8 --fanout 4,4 --relation-fanout knows=0"),
        ("fraud", "--model gat --hidden 8 --fanout 4"),
        ("spender", "--aggregation sum --hidden 8 --fanout 4,4 --degree-input"),
    ],
)
def test_a_typed_model_computes_its_definition_in_evaluation_and_in_predict(market, target, flags):
    flags = [*flags.split(), "--sample-type", "uniform", "--epochs", 2, "--eval-fanout=-1"]
    result = train(market, "--target", target, *flags, "--node-embeddings", 0)
    expected = TypedReference(result["model"], market).outputs()
    raw = predict(result, "--output", "raw", out="raw.npy")
    np.testing.assert_allclose(raw, expected, atol=1e-4, rtol=1e-4)
    assert result["test_measures"]["loss"] == pytest.approx(
        loss_on_test(market, target, expected), rel=1e-4
    )


@pytest.mark.parametrize(
    "method", ["uniform", "uniform_replace", "weighted", "weighted_replace", "random_walk", "labor"]
)
def test_with_every_sampler_predict_draws_what_evaluation_drew(market, method):
    target = "fraud" if "replace" in method else "spender"
    flags = ["--sample-type", method, "--eval-fanout", "2,3"]
    result = train(market, "--target", target, *QUICK, *flags, "--relation-fanout", "rev_knows=4,0")
    raw = predict(result, "--output", "raw", out="raw.npy")
    assert result["test_measures"]["loss"] == pytest.approx(
        loss_on_test(market, target, raw), rel=1e-4
    )


def test_a_type_without_features_gets_its_neighbours_mean_and_its_degree(market):
    result = train(market, *SPENDER, *QUICK)
    shops, towns = (
        predict(result, "--output", "inputs", "--type", name, out="x.npy")
        for name in ("shops", "towns")
    )
    names = [each["name"] for each in result["plan"]["topology"]["relations"]]
    edges = Edges(market / f"relations/{names.index('shops_town')}")
    np.testing.assert_allclose(towns[:, :-1], edges.mean(shops[edges.src]), atol=1e-6)
    assert np.corrcoef(towns[:, -1], edges.degrees[:, 0])[0, 1] > 0.999
    alone = train(market, *SPENDER, *QUICK, "--no-neighbor-means")
    assert list(predict(alone, "--output", "inputs", "--type", "towns")[0]) == [
        "id",
        "degree of shops_town",
    ]


def test_with_no_flag_it_learns_from_edge_features_and_from_both_ends_of_an_edge(market):
    assert train(market, *SPENDER, "--epochs", 15)["test_measures"]["roc_auc"] > 0.93
    assert train(market, *STARS, "--epochs", 8)["test_measures"]["rmse"] < 0.25
    result = train(market, *FRAUD, "--epochs", 5)
    assert result["test_measures"]["roc_auc"] > 0.98
    rows = predict(result)
    with open(market.parent / "tables/payments.csv") as file:
        payments = list(csv.DictReader(file))
    assert [(row["id"], row["source"], row["target"]) for row in rows] == [
        (each["payment"], each["user"], each["shop"]) for each in payments
    ]
    Path("some.txt").write_text("9007\n9002\n")
    for ours, whole in zip(predict(result, "--nodes", "some.txt"), [rows[7], rows[2]], strict=True):
        assert (ours["id"], ours["source"]) == (whole["id"], whole["source"])
        assert float(ours["probability"]) == pytest.approx(float(whole["probability"]), abs=1e-5)


def test_no_label_reaches_any_example_as_an_input(market):
    """Other targets' labels change too, and so do the training labels."""
    result = train(market, *FRAUD, *QUICK)
    expected = predict(result, "--output", "raw", out="raw.npy")
    tables = Path(shutil.copytree(market.parent / "tables", "tables"))
    with open(tables / "payments.csv") as file:
        rows = list(csv.DictReader(file))
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    changed = {name: columns[name][::-1] for name in ("fraud", "stars")}
    write_table(tables / "payments.csv", **columns | changed)
    millrace("dataset", "import", tables / "market.yaml", "other")
    other = predict(result, "--dataset", "other", "--output", "raw", out="raw.npy")
    assert other.tobytes() == expected.tobytes()


def test_links_between_two_types_are_learnt_and_scored_under_each_types_ids(market):
    result = train(market, *LINKS, "--epochs", 6, "--loss", "logistic", "--refit=false")
    assert result["test_measures"]["roc_auc"] > 0.65
    Path("pairs.csv").write_text("user,shop\nu3,60\nu399,1\n")
    scored = predict(result, "--pairs", "pairs.csv")
    users, shops = (predict(result, "--type", name, out="e.npy") for name in ("users", "shops"))
    ids = [row["id"] for row in predict(result, "--type", "users")]
    assert [float(row["score"]) for row in scored] == pytest.approx(
        [users[ids.index("u3")] @ shops[59], users[ids.index("u399")] @ shops[0]], abs=1e-4
    )
    assert (
        'for "users", "shops". Choose one with --type'
        in millrace("predict", result["model"], "--out", "e.csv", status=2).stderr
    )
    Path("turned.csv").write_text("source,target\nu3,u4\n")
    refused = millrace("predict", result["model"], "--pairs=turned.csv", "--out=e.csv", status=2)
    assert '"shops" has no node "u4"' in refused.stderr
    flags = ["--pairs=pairs.csv", "--type=shops", "--out=e.csv"]
    assert "--type is for" in millrace("predict", result["model"], *flags, status=2).stderr


@pytest.mark.parametrize("ends", [("a", "b"), ("a", "a")])
def test_random_links_cannot_be_predicted_so_no_reverse_copy_or_mean_gives_them_away(ends):
    rng = np.random.default_rng(0)
    np.save("x.npy", rng.normal(size=(600, 16)).astype("f4"))
    edges = rng.integers(600, size=(2, 3000))
    np.save("edges.npy", edges)
    np.save("turned.npy", edges[::-1].copy())
    Path("s.yaml").write_text(
        "nodes:\n  a: {file: x.npy}\n" + ("  b: {}\n" if "b" in ends else "") + "edges:\n"
        f"  e: {{file: edges.npy, source: {ends[0]}, target: {ends[1]}}}\n"
        f"  copy: {{file: turned.npy, source: {ends[1]}, target: {ends[0]}}}\n"
    )
    millrace("dataset", "import", "s.yaml", "random")
    result = train(
        "random", "--task=link", "--relation=e", "--epochs=8", "--edge-split=0.6,0.1,0.3"
    )
    assert result["test_measures"]["roc_auc"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("job", [FRAUD, LINKS])
def test_guarantee_3_the_store_the_cache_and_the_workers_change_no_bit(market, job):
    flags = [market, *job, *QUICK, "--feature-dtype", "f16", "--input-dropout", 0.1]
    flags += ["--batches-per-step", 2, "--threads", 1]
    expected = model_bytes(train(*flags))
    for policy in ["pre_sample", "degree"]:
        mapped = ["--feature-store", "mapped", "--cache-percentage", 0.3, "--cache-policy", policy]
        result = train(*flags, *mapped, "--samplers", 2)
        assert model_bytes(result) == expected
        assert 0.25 < result["cache_hit_rate"] < 0.8
    assert_equal_to_rounding(model_bytes(train(*flags, "--trainers", 2)), expected)


def test_guarantee_3_killed_workers_change_no_bit_and_metrics_count_the_segments(market, start):
    flags = [market, *FRAUD, *QUICK[:-2], "--checkpoint-steps", 20]
    job = start(*flags, *FOREVER)
    job.wait_until_training()
    offsets = scrape(job.url("node"))["millrace_node_segment_bytes{segment=offsets}"]
    assert offsets == 8 * (3 * 401 + 2 * 61 + 8 + 2 * 3001)
    for name in ["sampler 0", "trainer 0"]:
        job.signal(name, signal.SIGKILL)
        job.wait_for_another_epoch()
    job.interrupt()
    job.assert_nothing_left()
    assert_as_if_unbroken(job.out, *flags)
    other = [market, *SPENDER, *QUICK[:-2], *FOREVER, "--resume", "--out", job.out]
    assert "--target fraud (now spender)" in millrace("train", *other, status=2).stderr


def test_a_model_suits_a_later_dataset_in_any_order_and_can_be_trained_further(market):
    result = train(market, *SPENDER, *QUICK)
    lines = SCHEMA.split("\n")
    lines[2:5] = lines[4:1:-1]
    lines[6:9] = [lines[8], *lines[6:8]]
    imported(market, "\n".join(lines), "turned")
    assert predict(result, "--dataset", "turned") == predict(result)
    further = ["--init-from", result["model"], "--epochs", 1, "--lr", 1e-9]
    before = load_file(result["model"])
    for job, last in [(SPENDER, 1), (FRAUD, 0)]:
        after = load_file(train("turned", *job, *further)["model"])
        kept = [name for name in before if re.match(rf"convs\.[0-{last}]", name)]
        for name in kept:
            np.testing.assert_allclose(after[name], before[name], atol=1e-5)
    millrace("dataset", "import", write_market("later", users=500, seed=1), "grown")
    assert len(predict(result, "--dataset", "grown")) == 500


def imported(market, schema, name):
    tables = Path(shutil.copytree(market.parent / "tables", f"{name}-tables"))
    (tables / "market.yaml").write_text(schema)
    millrace("dataset", "import", tables / "market.yaml", name)
    return name


def test_a_types_own_weights_carry_over_whichever_relations_are_left_out(market):
    def own(result):
        weights = load_file(result["model"])
        return sum(weights[name] for name in weights if re.match(r".*1\..*users.lin_r", name))

    first = train(market, *SPENDER, *QUICK)
    further = [*SPENDER, "--epochs", 1, "--lr", 1e-9, "--init-from"]
    fewer = train(market, *further, first["model"], "--relation-fanout", "rev_pays=0")
    again = train(market, *further, fewer["model"], "--relation-fanout", "rev_pays=3")
    assert np.abs(own(first)).sum() > 1
    for result in (fewer, again):
        np.testing.assert_allclose(own(result), own(first), atol=1e-5)


def test_another_target_in_between_keeps_the_record_of_trained_nodes(market):
    first = train(market, *SPENDER, *QUICK)
    second = train(market, *FRAUD, "--init-from", first["model"], "--epochs", 1)
    millrace("dataset", "import", write_market("later", seed=1), "resplit")
    flags = ["resplit", *SPENDER, "--epochs", 1, "--init-from"]
    warnings = [
        re.search(r"trained on \d+ of the \d+ test", millrace("train", *flags, model).stderr)[0]
        for model in (first["model"], second["model"])
    ]
    assert warnings[0] == warnings[1]
    third = train(market, *STARS, "--init-from", second["model"], "--epochs", 1, "--lr", 1e-9)
    before, after = load_file(second["model"]), load_file(third["model"])
    name = "convs.1.users__pays__shops.lin_l.weight"
    np.testing.assert_allclose(after[name], before[name], atol=1e-5)


def test_a_model_takes_a_dataset_that_has_no_labels():
    np.save("x.npy", np.random.default_rng(0).normal(size=(200, 4)).astype("f4"))
    np.save("y.npy", np.arange(200) % 2)
    np.save("e.npy", np.stack([np.arange(200), np.arange(200) * 7 % 200]))
    graph = "nodes: {a: {file: x.npy}}\nedges: {e: {file: e.npy, source: a, target: a}}\n"
    targets = "targets: {y: {for: a, labels: y.npy}, z: {for: e, labels: y.npy}}\n"
    for name, schema in [("labelled", graph + targets), ("bare", graph)]:
        Path("s.yaml").write_text(schema)
        millrace("dataset", "import", "s.yaml", name)
    result = train("labelled", "--target", "y", *QUICK)
    assert predict(result, "--dataset", "bare") == predict(result)
    flags = [train("labelled", "--target", "z", *QUICK)["model"], "--dataset=bare", "--out=z.csv"]
    assert "Give that relation an id_column" in millrace("predict", *flags, status=2).stderr


def test_a_relation_may_be_named_like_the_end_of_a_labelled_edge(market):
    odd = imported(market, SCHEMA.replace("knows:", "pays.source:"), "odd")
    losses = [train(each, *FRAUD, *QUICK)["test_measures"]["loss"] for each in (market, odd)]
    assert losses[0] == losses[1]


def test_jobs_of_a_service_share_the_graph_and_keep_their_own_labels(market, serve):
    service = serve()
    shutil.copytree(market, service.root / "market")
    quick = {"dataset": "market", "fanout": [3, 3], "hidden": 16, "batch_size": 64, "threads": 1}
    jobs = [service.submit(**quick, target=name, epochs=10**6) for name in ("fraud", "stars")]
    for job in jobs:
        service.wait_until_training(job)
    pids = [service.worker(job, "trainer") for job in jobs]
    assert segments(pids[0], "neighbors") == segments(pids[1], "neighbors") != set()
    assert not segments(pids[0], "splits") & segments(pids[1], "splits")
    for job in jobs:
        service.run("cancel", job)
    done = service.submit(**quick, target="spender")
    assert service.ending(done) == "succeeded"
    assert service.model(done) == model_bytes(train(market, *SPENDER, *QUICK, "--threads", 1))
    flags = ["--submit", "--wait", "--output", "embeddings", "--type", "shops"]
    assert "60 rows of embeddings" in service.run("predict", done, *flags).stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", 'has the targets "spender", "fraud", "stars". Choose one with --target'),
        ("--target frod", '--target names "frod", and'),
        ("--task link", '"shops_town". Choose the one to predict with --relation'),
        ("--target fraud --task link", "--target works only with labels"),
        ("--target fraud --relation pays", "--relation works only with --task link"),
        ("--target fraud --model gcn", "GCN takes a graph without node types"),
        ("--target fraud --relation-fanout pays=x", '--relation-fanout has "pays=x"'),
        ("--target fraud --relation-fanout pays=1 --relation-fanout pays=2", "each relation once"),
        ("--target fraud --layers 3 --relation-fanout pays=1,2", "the model has 3 layers"),
        ("--target fraud --layers 3 --fanout 5,5", "--layers is 3"),
    ],
)
def test_a_job_that_the_dataset_cannot_serve_is_refused_with_the_choices(market, flags, cause):
    assert cause in millrace("train", market, *flags.split(), status=2).stderr


@pytest.mark.parametrize(("flags", "fanout"), [([], [15]), (["--model", "gat"], [10, 10, 10, 10])])
def test_layers_sets_the_depth_of_a_chosen_architecture_and_of_any_other(market, flags, fanout):
    plan = train(market, *SPENDER, *flags, "--layers", len(fanout), "--dry-run")
    assert (plan["options"]["fanout"], "hidden" in plan["chosen"]) == (fanout, not flags)


@pytest.mark.parametrize(("place", "key", "value"), [(-1, "edge_table", 3), (0, "reverse", 2)])
def test_a_model_with_a_damaged_topology_is_refused(market, place, key, value):
    model = train(market, *FRAUD, *QUICK)["model"]
    about = safe_open(model, "np").metadata()
    topology = json.loads(about["topology"])
    topology["relations"][place][key] = value
    about = {name: text for name, text in about.items() if "checksum" not in name}
    save_file(load_file(model), "odd.safetensors", about | {"topology": json.dumps(topology)})
    flags = ["--dataset", market, "--out", "out.csv"]
    assert "topology" in millrace("predict", "odd.safetensors", *flags, status=2).stderr


def test_plain_and_typed_datasets_and_models_are_not_taken_for_each_other(market, graph):
    assert "import it from a schema" in millrace("train", graph, *FRAUD, status=2).stderr
    plain, typed = train(graph, *QUICK), train(market, *SPENDER, *QUICK)
    for result, dataset, cause in [(plain, market, "without"), (typed, graph, "with")]:
        flags = ["--dataset", dataset, "--out", "out.csv"]
        refused = millrace("predict", result["model"], *flags, status=2)
        assert f"is for a graph {cause} node types" in refused.stderr
