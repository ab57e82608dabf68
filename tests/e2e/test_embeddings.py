"""Learned embeddings: what they learn, how they are shared, and how they follow their nodes."""

import signal
from pathlib import Path

import numpy as np
import pytest
from harness import (
    FOREVER,
    assert_equal_to_rounding,
    checkpoints,
    millrace,
    model_bytes,
    predicted_rows,
    train,
)
from safetensors.numpy import load
from tastes import KINDS, friendships, kind, purchases, write_rows

LOG = purchases()


def import_log(rows=LOG, out="shop", header="user,item", *flags):
    millrace("dataset", "import", write_rows("log.csv", header, rows), out, *flags, "--overwrite")
    return out


def fnv(text):
    value = 0xCBF29CE484222325
    for byte in text.encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


def rows_by_id(result, scope, names):
    arrays = load(model_bytes(result))
    places = {
        key: place for place, key in enumerate(arrays[f"{scope}.ids"].view(np.uint64).tolist())
    }
    return arrays[f"{scope}.weight"][[places[fnv(name)] for name in names]]


def test_lightgcn_between_two_types_is_its_definition():
    result = train(import_log(), "--max-steps", 3, "--hidden", 8, "--layers", 3, "--loss", "bpr")
    users, items = (sorted({row[end] for row in LOG}) for end in (0, 1))
    x = np.vstack(
        [rows_by_id(result, "embeddings.user", users), rows_by_id(result, "embeddings.item", items)]
    )
    nodes, a = users + items, np.zeros((len(x), len(x)))
    for user, item in LOG:
        a[nodes.index(user), nodes.index(item)] = a[nodes.index(item), nodes.index(user)] = 1
    a /= np.sqrt(np.outer(a.sum(1), a.sum(1)))
    expected = np.linalg.matrix_power(a + np.eye(len(a)), 3) @ x
    for row in predicted_rows(result, "--type", "item"):
        np.testing.assert_allclose(
            np.float32(list(row.values())[1:]), expected[nodes.index(row["id"])], atol=1e-4
        )


@pytest.mark.parametrize("flags", [[], ["--model", "sage", "--fanout", "10,10", "--lr", 0.01]])
def test_labels_are_learnt_from_a_graph_without_features_and_predict_agrees(flags):
    write_rows("user.csv", "user,label", [(f"u{k}", f"k{k % KINDS}") for k in range(300)])
    dataset = import_log(LOG, "shop", "user,item", "--labels", "user.csv")
    result = train(dataset, *flags, "--max-steps", 100, "--threads", 1)
    assert result["test_accuracy"] > 0.9
    rows = predicted_rows(result)
    tested = [rows[k] for k in np.fromfile("shop/targets/0/test_set.bin", np.uint32)]
    right = [row["class"] == f"k{kind(row['id'])}" for row in tested]
    assert np.mean(right) == pytest.approx(result["test_accuracy"])


def test_embeddings_beside_features_learn_slowly_where_labels_are_few(graph):
    flags = [graph, "--node-embeddings", 4, "--dry-run"]
    assert 0.0005 <= train(*flags)["options"]["embedding_lr"] < 0.005
    assert train(*flags, "--task", "link")["options"]["embedding_lr"] >= 0.1


def test_ratings_are_learnt_from_who_rated_what():
    random = np.random.default_rng(0)
    quality = {name: random.normal() for row in LOG for name in row}
    rows = [(user, item, quality[user] + quality[item]) for user, item in LOG]
    dataset = import_log(
        rows, "shop", "user,item,rating", "--label-column=rating", "--task=regression"
    )
    result = train(dataset, "--max-steps", 150, "--layers", 1, "--threads", 1)
    assert result["options"]["node_embeddings"] == 64
    assert result["test_measures"]["rmse"] < 0.5 * result["test_baseline"]["rmse"]


def test_only_types_without_features_get_them_unless_the_flag_is_given(market):
    def learned(*flags):
        plan = train(market, "--target", "spender", "--dry-run", *flags)["plan"]
        widths = {
            table["name"]: table.get("learned", 0)
            for table in plan["topology"]["tables"]
            if not table["of_edges"]
        }
        rows = sum(table["rows"] for table in plan["topology"]["tables"] if table.get("learned"))
        assert plan["memory_bytes"].get("embeddings", 0) >= rows * 2 * max(widths.values()) * 4
        return widths

    assert learned()["users"] == 0
    assert 64 in learned().values()
    assert set(learned("--node-embeddings", 8).values()) == {8}
    assert set(learned("--node-embeddings", 0).values()) == {0}


def test_guarantee_3_neither_the_workers_nor_their_deaths_change_a_bit(start):
    millrace("dataset", "import", write_rows("edges.csv", "from,to", friendships()), "ring")
    flags = [
        Path("ring").resolve(),
        "--hidden",
        8,
        "--batch-size",
        32,
        "--batches-per-step",
        3,
        "--threads",
        1,
    ]
    flags += ["--trainers", 2, "--checkpoint-steps", 7]
    job = start(*flags, *FOREVER)
    job.wait_until_training()
    for name in ["trainer 1", "sampler 0", "trainer 0"]:
        job.signal(name, signal.SIGKILL)
        job.wait_for_another_epoch()
    job.interrupt()
    steps = int(checkpoints(job.out)[-1].stem.split("-")[1]) + 5
    resumed = train(*flags, "--max-steps", steps, "--resume", "--out", job.out)
    unbroken = train(*flags, "--max-steps", steps, "--samplers", 2, "--queue-slots", 2)
    assert resumed["refitted"]
    assert model_bytes(resumed) == model_bytes(unbroken)

    short = [*flags, "--max-steps", 10, "--no-eval"]
    assert_equal_to_rounding(
        model_bytes(train(*short)), model_bytes(train(*short, "--trainers", 1))
    )


def test_rows_follow_their_ids_to_a_grown_graph_and_a_new_node_is_like_its_neighbours():
    first = train(import_log(), "--max-steps", 80, "--hidden", 16, "--threads", 1)
    # These sort first, so every other node gets a new number.
    new = [("a3", f"i{item}") for item in (3, 13, 23)] + [
        (f"u{user}", "a5") for user in (5, 15, 25)
    ]
    grown = import_log(new + LOG, "grown")
    later = train(
        grown, "--init-from", first["model"], "--max-steps", 1, "--no-eval", "--embedding-lr", 1e-9
    )
    users = [f"u{user}" for user in range(300)]
    old = rows_by_id(first, "embeddings.user", users)
    np.testing.assert_allclose(rows_by_id(later, "embeddings.user", users), old, atol=1e-6)
    buyers = [[users.index(user) for user, item in LOG if item == bought] for _, bought in new[:3]]
    expected = sum(old[some].sum(0) / (len(some) + 1) for some in buyers)
    expected /= sum(len(some) / (len(some) + 1) for some in buyers)
    np.testing.assert_allclose(rows_by_id(later, "embeddings.user", ["a3"])[0], expected, atol=1e-5)

    rows = predicted_rows(first, "--dataset", grown, "--top-k", 10)
    assert {kind(row["target"]) for row in rows if row["source"] == "a3"} == {3}
    assert np.mean([kind(row["source"]) == 5 for row in rows if row["target"] == "a5"]) > 0.8
