"""Models of links as recommenders: their losses, their figures, and `predict --top-k`."""

import csv
import json
import math
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, millrace, model_bytes, predicted_rows, run_script, train
from safetensors.numpy import load
from tastes import by_source, friendships, kind, purchases, write_rows

QUICK = ["--max-steps", 80, "--hidden", 16, "--threads", 1]
LOG = purchases()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    millrace("dataset", "import", write_rows(folder / "log.csv", "user,item", LOG), folder / "shop")
    return folder / "shop"


@pytest.fixture(scope="module")
def trained(shop):
    return train(shop, *QUICK, "--out", shop.parent / "run")


def suggested(result, *flags):
    rows = predicted_rows(result, "--top-k", *flags)
    return by_source((row["source"], row["target"]) for row in rows)


def embeddings(result, *flags):
    millrace("predict", result["model"], *flags, "--out", "e.npy", "--overwrite")
    with open("e.rows.csv") as file:
        return [row["id"] for row in csv.DictReader(file)], np.load("e.npy")


def measures(lists, test):
    found = {}
    for k in (10, 20):
        gains = 1 / np.log2(np.arange(2, k + 2))
        hits = [(np.isin(lists[s][:k], wanted), len(wanted)) for s, wanted in test.items()]
        found[f"recall@{k}"] = np.mean([hit.sum() / count for hit, count in hits])
        found[f"ndcg@{k}"] = np.mean([gains[: len(h)] @ h / gains[:n].sum() for h, n in hits])
    return pytest.approx(found, abs=1e-3)


def ranking_of(metrics):
    return {name: value for name, value in metrics.items() if name.startswith(("recall", "ndcg"))}


def test_a_bare_log_trains_links_refits_and_beats_popularity(trained):
    options = trained["options"]
    assert (options["task"], options["model"], options["loss"]) == ("link", "lightgcn", "softmax")
    assert (trained["refitted"], trained["beats_baseline"]) == (True, True)
    assert trained["test_measures"]["recall@20"] > 0.7 > 3 * trained["test_baseline"]["recall@20"]
    assert trained["test_measures"]["loss"] < 0.5


def test_suggestions_are_the_best_products_of_the_exported_embeddings_without_known_edges(trained):
    (users, u), (items, v) = (embeddings(trained, "--type", name) for name in ("user", "item"))
    products = u @ v.T
    for user, item in LOG:
        products[users.index(user), items.index(item)] = -np.inf
    rows = predicted_rows(trained, "--top-k", 7)
    assert list(rows[0]) == ["source", "target", "rank", "score"]
    assert [(row["source"], int(row["rank"])) for row in rows] == [
        (user, rank) for user in users for rank in range(1, 8)
    ]
    chosen = [products[users.index(row["source"]), items.index(row["target"])] for row in rows]
    np.testing.assert_allclose(chosen, -np.sort(-products)[:, :7].ravel(), atol=1e-5)
    shutil.copy("out.csv", "pairs.csv")
    scores = [row["score"] for row in predicted_rows(trained, "--pairs", "pairs.csv")]
    np.testing.assert_allclose(
        np.float32([row["score"] for row in rows]), np.float32(scores), 0, 1e-4
    )


def test_a_list_of_sources_keeps_its_order_and_a_source_with_few_targets_left_gets_those(trained):
    lists = suggested(trained, 195, "--nodes", write_rows("some.csv", "user", [["u9"], ["u2"]]))
    items = {item for _, item in LOG}
    assert list(lists) == ["u9", "u2"]
    assert sorted(lists["u2"]) == sorted(items - set(by_source(LOG)["u2"]))
    assert lists["u9"][:5] == suggested(trained, 5, "--threads", 1)["u9"]


def test_a_job_suggests_what_the_command_does(trained, shop, serve):
    service = serve()
    shutil.copytree(shop, "data/shop")
    shutil.copy(trained["model"], "data")
    asked = ["model.safetensors", "--dataset", "shop", "--top-k", 3, "--out", "served.csv"]
    job = service.json("predict", *asked, "--submit", "--wait")
    predicted_rows(trained, "--top-k", 3)
    assert Path("served.csv").read_text() == Path("out.csv").read_text()
    assert (job["predictions"]["output"], job["options"]["top_k"]) == ("suggestions", 3)


def test_the_figures_are_those_of_the_suggestions_and_of_the_rules_by_their_definitions():
    edges = friendships()
    held, known = edges[::7], [edge for i, edge in enumerate(edges) if i % 7]
    write_rows("test.csv", "to,from", [edge[::-1] for edge in held])
    # Some of the test's links are among the edges too.
    source = write_rows("edges.csv", "from,to", known + held[:20])
    millrace("dataset", "import", source, "all", "--undirected", "--test-edges", "test.csv")
    result = train("all", *QUICK, "--edge-split", "1,0,0", "--refit=false")
    millrace(
        "dataset", "import", write_rows("known.csv", "from,to", known), "known", "--undirected"
    )

    near, test = (by_source(some + [edge[::-1] for edge in some]) for some in (known, held))
    assert ranking_of(result["test_measures"]) == measures(
        suggested(result, 20, "--dataset", "known"), test
    )
    ids = Path("all/node_ids.txt").read_text().split()

    def best(source, scores):
        return sorted(
            (n for n in ids if scores[n] and n not in [source, *near[source]]),
            key=lambda n: -scores[n],
        )

    degrees = Counter({node: len(others) for node, others in near.items()})
    assert ranking_of(result["test_baseline"]) == measures(
        {s: best(s, degrees) for s in test}, test
    )
    lists = {}
    for source in test:
        index = Counter()
        for between in near[source]:
            index.update(dict.fromkeys(near[between], 1 / math.log(max(2, degrees[between]))))
        lists[source] = best(source, index)
    expected = measures(lists, test).expected
    assert ranking_of(result["test_adamic_adar"]) == pytest.approx(expected, abs=0.005)
    assert result["test_measures"]["recall@10"] > 0.95 * expected["recall@10"]


@pytest.mark.parametrize(
    "flags",
    [
        "--loss bpr --negatives 4",
        "--loss logistic --negatives 4",
        "--hard-negatives 2 --shared-negatives 50",
        "--model sage --fanout 10 --lr 0.01",
    ],
)
def test_every_loss_learns_who_likes_what(shop, flags):
    result = train(shop, *QUICK, *flags.split(), "--refit=false")
    assert result["test_measures"]["recall@20"] > 0.55


def test_a_refit_learns_the_held_out_edges_and_a_later_job_is_not_tested_on_them(trained, shop):
    first = train(shop, *QUICK, "--refit=false")
    assert first["test_measures"] == trained["test_measures"]
    write_rows("log.csv", "user,item", LOG)
    scores = [
        np.float32([row["score"] for row in predicted_rows(result, "--pairs", "log.csv")])
        for result in (first, trained)
    ]
    assert np.quantile(scores[1], 0.02) > np.quantile(scores[0], 0.02)

    more = [row for row in purchases(users=400) if int(row[0][1:]) >= 300]
    millrace("dataset", "import", write_rows("more.csv", "user,item", more + LOG), "grown")
    later = train("grown", "--init-from", trained["model"], "--max-steps", 1)
    valid, test = map(
        int, re.search(r"(\d+) to validate and (\d+) to test", later["warnings"][0]).groups()
    )
    assert valid + test == pytest.approx(0.15 * len(more), rel=0.25)


def test_a_dated_log_is_cut_where_training_ends_and_its_later_rows_change_no_weight():
    days = np.random.default_rng(0).integers(1, 29, len(LOG))
    early = [(*row, f"2024-01-{day:02}") for row, day in zip(LOG, days, strict=True) if day < 22]
    late = [(*row, f"2024-01-{day:02}") for row, day in zip(LOG, days, strict=True) if day >= 22]
    shuffled = [
        (user, other[1], day) for (user, _, day), other in zip(late, late[::-1], strict=True)
    ]
    periods = ["--valid-from", "2024-01-22", "--test-from", "2024-01-25", "--eval-every", 100]
    results = []
    for rows in (late, shuffled):
        source = write_rows("log.csv", "user,item,date", early + rows)
        millrace("dataset", "import", source, "dated", "--overwrite")
        results.append(train("dated", *QUICK, *periods, "--refit=false"))
    assert results[0]["options"]["snapshot"]
    recalls = [result["test_measures"]["recall@20"] for result in results]
    assert recalls[0] > 0.6 > 2 * recalls[1]
    weights = [load(model_bytes(result))["embeddings.item.weight"] for result in results]
    np.testing.assert_array_equal(*weights)

    assert train("dated", "--max-steps", 1, "--no-eval")["options"]["edge_split"] == [1, 0, 0]

    # A model with times suggests as of a moment, when later purchases are still unknown.
    timed = train("dated", "--snapshot=false", "--max-steps", 5, "--refit=false")
    assert timed["options"]["node_embeddings"] == 64
    assert "recall@20" in timed["test_measures"]
    lists = suggested(timed, 200, "--at", "2024-01-22")
    assert set(lists["u0"]) == {row[1] for row in early} - {
        row[1] for row in early if row[0] == "u0"
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--loss bpr --temperature 0.5", "--temperature works only with --loss softmax"),
        ("--pair-features", "nodes of two types have none"),
        ("--model lightgcn --hidden 8 --node-embeddings 4", "as wide as its embeddings"),
        ("--model lightgcn --layer-norm", "only sums embeddings"),
        ("--snapshot", "must have times"),
    ],
)
def test_options_that_do_not_go_together_are_refused(shop, flags, message):
    assert message in millrace("train", shop, *flags.split(), status=2).stderr


def test_suggestions_are_refused_of_another_model_and_with_other_outputs(trained, graph):
    classes = train(graph, "--max-steps", 1, "--no-eval")
    for result, flags, message in [
        (classes, ["--top-k", 5], "Train one with --task link"),
        (trained, ["--top-k", 5, "--output", "embeddings"], "Leave out --pairs"),
        (trained, ["--top-k", 0], "--top-k"),
        (trained, ["--output", "suggestions"], "as in --top-k 20"),
    ]:
        assert (
            message
            in millrace("predict", result["model"], *flags, "--out", "k.csv", status=2).stderr
        )


def test_the_guide_goes_from_a_purchase_log_to_suggestions():
    days = np.random.default_rng(0).integers(1, 29, len(LOG))
    rows = [(*row, f"2024-01-{day:02}") for row, day in zip(LOG, days, strict=True)]
    write_rows("purchases.csv", "customer_id,product_id,date", rows)
    write_rows(
        "next-month.csv", "customer_id,product_id,date", [*rows, ("u300", "i0", "2024-02-01")]
    )
    write_rows("newsletter.csv", "customer_id", [["u3"]])
    guide = (ROOT / "docs/suggestions.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", guide, re.S))
    run_script(script.replace(" train ", " train --max-steps 60 "))
    with open("suggestions.csv") as file:
        best = [row for row in csv.DictReader(file) if row["rank"] == "1"]
    assert np.mean([kind(row["source"]) == kind(row["target"]) for row in best]) > 0.9


def test_edges_that_any_earlier_model_learnt_stay_out_of_a_listed_test(shop):
    write_rows("listed.csv", "user,item", LOG[::10])
    rest = write_rows("rest.csv", "user,item", [row for i, row in enumerate(LOG) if i % 10])
    millrace("dataset", "import", rest, "listed", "--test-edges", "listed.csv")
    result = train(shop, "--max-steps", 1, "--no-eval")
    for _ in range(2):
        result = train("listed", "--init-from", result["model"], "--max-steps", 1)
        assert "0 to validate and 0 to test" in result["warnings"][0]
        assert not result["refitted"]


def test_listed_edges_are_learnt_by_a_refit_only_if_the_graph_has_them():
    held = ["--valid-edges", write_rows("valid.csv", "user,item", LOG[::20])]
    held += ["--test-edges", write_rows("test.csv", "user,item", LOG[10::20])]
    for rows, refits in ((LOG, True), ([row for i, row in enumerate(LOG) if i % 10], False)):
        source = write_rows("log.csv", "user,item", rows)
        millrace("dataset", "import", source, "listed", *held, "--overwrite")
        assert train("listed", "--max-steps", 1)["refitted"] == refits


def test_a_dataset_with_none_of_the_models_ids_is_refused(trained):
    source = write_rows("other.csv", "user,item", [("x" + u, "x" + i) for u, i in LOG])
    millrace("dataset", "import", source, "other")
    asked = ["--dataset", "other", "--top-k", 3, "--out", "k.csv"]
    assert (
        "none of this dataset's ids"
        in millrace("predict", trained["model"], *asked, status=2).stderr
    )


@pytest.mark.parametrize("header", ["customer_id,product_id", "PatientID,DrugID"])
def test_names_that_end_in_id_above_ids_of_text_are_a_header(header):
    done = millrace("dataset", "import", write_rows("log.csv", header, LOG), "shop", "--json")
    assert json.loads(done.stdout)["relations"][0]["edges"] == len(LOG)


def test_fine_tuning_on_a_slightly_longer_log_validates_on_half_of_the_new_purchases():
    days = np.random.default_rng(0).integers(1, 29, len(LOG))
    rows = [(*row, f"2024-01-{day:02}") for row, day in zip(LOG, days, strict=True)]
    for name, last in (("old", "2024-01-26"), ("new", "2024-01-28")):
        source = write_rows("log.csv", "user,item,date", [row for row in rows if row[2] <= last])
        millrace("dataset", "import", source, name)
    flags = ["new", "--init-from", train("old", *QUICK)["model"], "--max-steps", 2]
    assert train(*flags, "--no-eval")["options"]["edge_split"] == [1, 0, 0]
    result = train(*flags)
    held = re.search(r"(\d+) to validate and (\d+) to test", result["warnings"][0])
    assert list(map(int, held.groups())) == pytest.approx([sum(days > 26) / 2] * 2, rel=0.05)
    assert result["valid_measures"]["recall@20"] > 0


def test_an_unknown_type_is_named(trained):
    asked = ["--type", "product", "--out", "p.npy"]
    assert 'not for "product"' in millrace("predict", trained["model"], *asked, status=2).stderr
