"""`millrace serve-model` answers as `predict` does, for known nodes and for new ones."""

import csv
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from accounts import accounts
from bank import DAYS, JOBS, when
from harness import millrace, predicted_rows, scrape, train
from market import write_table
from tastes import friendships, purchases, write_rows

OLD, ALL = 300, 340
QUICK = ["--hidden", 16, "--batch-size", 64, "--max-steps", 12, "--threads", 1]
MODELS = {
    "sage": [],
    "sage-max": ["--aggregation", "max", "--residual", "--layer-norm", "--degree-input"],
    "gcn": ["--model", "gcn"],
    "gat": ["--model", "gat"],
    "gin": ["--model", "gin"],
    "lightgcn": ["--model", "lightgcn"],
    "embeddings": ["--node-embeddings", 8],
    "weighted": ["--sample-type", "weighted_replace"],
    "f16": ["--feature-dtype", "f16"],
}
TASKS = ["classification", "multilabel", "regression", "link"]
COLUMNS = ("amount", "country", "opened", "verified")


def assert_same(results, rows, but=()):
    assert len(results) == len(rows) > 0
    for result, row in zip(results, rows, strict=True):
        assert list(result) == list(row)
        for name in result.keys() - set(but):
            if isinstance(result[name], float):
                assert result[name] == pytest.approx(float(row[name]), rel=2e-4, abs=2e-5), name
            else:
                assert str(result[name]) == row[name]


def rows_in_order(result, *flags):
    return sorted(predicted_rows(result, *flags), key=lambda row: int(row["id"][5:]))


def links_to(node):
    """Its neighbours, with the edges' weights. None of them is new, and some nodes have none."""
    others = [(node * step + step) % OLD for step in range(1, node % 9 + 1)]
    return {f"acct-{other}": 1 + other % 4 for other in others if other != node}


def described(node):
    table = accounts(ALL)
    return {
        "id": table["id"][node],
        "features": {name: str(table[name][node]) for name in COLUMNS if table[name][node] != ""},
        "neighbors": [{"id": other, "weight": each} for other, each in links_to(node).items()],
    }


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    """For each task, a dataset, and the same with new nodes that edges lead to."""
    folder, table = tmp_path_factory.mktemp("grown"), accounts(ALL)
    for count in (OLD, ALL):
        ids = table["id"][:count]
        nodes = folder / "nodes.csv"
        write_table(nodes, id=ids, **{name: table[name][:count] for name in COLUMNS})
        edges = [(s, ids[n], weight) for n in range(count) for s, weight in links_to(n).items()]
        write_rows(folder / "edges.csv", "source,target,weight", edges)
        labels = {
            "classification": {"label": table["label"][:count]},
            "multilabel": {"a": np.arange(count) % 2, "b": np.arange(count) % 3 // 2},
            "regression": {"label": 1e9 + np.arange(count)},
        }
        for task in TASKS:
            flags = ["--features", nodes, "--directed"]
            if task in labels:
                write_table(folder / "labels.csv", id=ids, **labels[task])
                flags += ["--labels", folder / "labels.csv", "--task", task]
            millrace("dataset", "import", folder / "edges.csv", folder / f"{task}-{count}", *flags)
    return folder


@pytest.mark.parametrize(("model", "task"), list(product(MODELS, TASKS)))
def test_known_and_new_nodes_get_what_predict_gives(grown, serve_model, model, task):
    sampler = [] if model in ("weighted", "lightgcn") else ["--sample-type", "uniform"]
    flags = [*QUICK, *MODELS[model], *sampler, "--task", task]
    result = train(grown / f"{task}-{OLD}", "--fanout", 3, 3, 3, *flags)
    server = serve_model(result["model"])
    rows = rows_in_order(result, "--dataset", grown / f"{task}-{ALL}")
    nodes = [row["id"] for row in rows[:OLD]] + [described(node) for node in range(OLD, ALL)]
    assert_same(server.score(nodes=nodes[:OLD]), rows_in_order(result))
    assert_same(server.score(nodes=nodes[OLD:]), rows[OLD:])
    if task != "link":
        return
    known = [(f"acct-{3 * k}", f"acct-{k + 1}") for k in range(50)]
    expected = predicted_rows(result, "--pairs", write_rows("pairs.csv", "source,target", known))
    assert_same(server.score(pairs=known), expected)


def test_with_int8_known_nodes_get_what_predict_gives_and_new_ones_nearly(grown, serve_model):
    result = train(grown / f"classification-{OLD}", *QUICK, "--feature-dtype", "int8")
    server = serve_model(result["model"])
    assert_same(server.score(nodes=accounts(OLD)["id"]), rows_in_order(result))
    rows = rows_in_order(result, "--dataset", grown / f"classification-{ALL}")[OLD:]
    results = server.score(nodes=[described(node) for node in range(OLD, ALL)])
    last = list(rows[0])[-1]
    ours, theirs = ([float(row[last]) for row in each] for each in (results, rows))
    assert ours == pytest.approx(theirs, abs=0.01)


@pytest.mark.parametrize("task", TASKS)
def test_a_model_of_random_walks_agrees_on_average(grown, serve_model, task):
    walks = ["--model", "pinsage", "--num-random-walk", 1000, "--fanout", 100, 100]
    flags = [*QUICK, *walks, "--random-walk-length", 2, "--max-steps", 2, "--task", task]
    result = train(grown / f"{task}-{OLD}", *flags)
    server = serve_model(result["model"])
    assert_same(server.score(nodes=accounts(OLD)["id"]), rows_in_order(result))
    rows = rows_in_order(result, "--dataset", grown / f"{task}-{ALL}")[OLD:]
    results = server.score(nodes=[described(node) for node in range(OLD, ALL)])
    last = list(rows[0])[-1]
    ours, theirs = (np.array([float(row[last]) for row in each]) for each in (results, rows))
    assert abs(ours - theirs).mean() < 0.1 * theirs.std()


def table_of(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def picked(row, *names):
    return {name: row[name] for name in names}


# In these, a new node is the twin of a known one: it has the same columns and incoming edges.


@pytest.mark.parametrize("model", ["sage", "gat"])
def test_a_typed_node_gets_its_twins_answer(market, serve_model, model):
    flags = ["--model", model, "--sample-type", "uniform", *QUICK]
    result = train(market, "--target", "spender", *flags)
    server, rows = serve_model(result["model"]), predicted_rows(result)
    assert_same(server.score(nodes=[row["id"] for row in rows]), rows)
    users, payments, friends = (
        table_of(market.parent / "tables" / f"{name}.csv")
        for name in ("users", "payments", "friends")
    )

    def twin(user):
        def knowing(own, other):
            found = [row for row in friends if row[own] == user["user"]]
            return [{"id": row[other], "weight": int(row["calls"])} for row in found]

        paid = [row for row in payments if row["user"] == user["user"]]
        neighbors = {
            "pays": [{"id": row["shop"], "features": picked(row, "amount")} for row in paid],
            "knows": knowing("target", "source"),
            "rev_knows": knowing("source", "target"),
        }
        return {"type": "users", "features": picked(user, "age", "plan"), "neighbors": neighbors}

    users = {user["user"]: user for user in users}
    twins = [twin(users[row["id"]]) for row in rows[:30]]
    assert_same(server.score(nodes=twins), rows[:30], but=["id"])
    status, answer = server.call("/v1/score", {"nodes": [{"neighbors": {"likes": ["u1"]}}]})
    assert (status, '"likes"' in answer["error"], '"pays"' in answer["error"]) == (400, True, True)


def without_rows(source, name, table, leaves):
    """Imports those tables again, less the rows of one that `leaves` picks. Returns those."""
    folder = shutil.copytree(source.parent / "tables", f"{name}-tables")
    rows = table_of(f"{folder}/{table}.csv")
    kept = [row for row in rows if not leaves(row)]
    write_rows(f"{folder}/{table}.csv", ",".join(rows[0]), [row.values() for row in kept])
    millrace("dataset", "import", f"{folder}/{source.name}.yaml", name)
    return [row for row in rows if leaves(row)]


@pytest.mark.parametrize("flags", [["fraud"], ["stars"], ["fraud", "--model", "gat"]])
def test_a_new_edge_gets_what_predict_gives_on_a_dataset_that_has_it(market, serve_model, flags):
    result = train(market, "--target", *flags, "--sample-type", "uniform", *QUICK)
    rows = predicted_rows(result)[:200]
    assert_same(serve_model(result["model"]).score(pairs=[{"id": r["id"]} for r in rows]), rows)
    (row,) = without_rows(market, "before", "payments", lambda row: row["payment"] == "9007")
    server = serve_model(result["model"], "--dataset", "before")
    pair = {"source": row["user"], "target": row["shop"], "features": picked(row, "amount")}
    assert_same(server.score(pairs=[pair | {"id": 9007}]), rows[7:8])
    newcomers = {"source": {"neighbors": {"knows": ["u1"]}}, "target": {"features": {"risk": 2}}}
    assert len(server.score(pairs=[newcomers, pair | {"source": {}}])) == 2


def test_a_new_nodes_timed_edges_count_however_many_and_late_they_are(serve_model):
    """The one whom it writes to has fewer events than it has, and writes to nobody."""
    random = np.random.default_rng(0)
    events = [(f"p{a}", f"p{b}", t) for t, (a, b) in enumerate(random.integers(60, size=(900, 2)))]
    events += [("p1", "quiet", 500), ("p2", "quiet", 600)]
    own = [("new", "quiet", 1000 + 7 * k) for k in range(8)]
    for name, rows in (("old", events), ("grown", events + own)):
        write_rows("edges.csv", "source,target,time", rows)
        millrace("dataset", "import", "edges.csv", name, "--time-unit", "ticks")
    result = train("old", "--fanout", 3, *QUICK)
    server = serve_model(result["model"])

    def new(whom):
        return {"id": "new", "neighbors": {"rev_edges": [{"id": whom, "time": t} for *_, t in own]}}

    write_table("nodes.csv", id=["new"])
    expected = predicted_rows(result, "--dataset", "grown", "--nodes", "nodes.csv")
    assert_same(server.score(nodes=[new("quiet")]), expected)

    def scorers_part(whom):
        (pair,) = server.score(pairs=[[new(whom), "quiet"]])
        ends = server.score(nodes=[new(whom), {"id": "quiet", "time": pair["time"]}])
        first, second = ([row[k] for k in row if k[0] == "e"] for row in ends)
        return pair["score"] - np.dot(first, second)

    # Only the pair's earlier contacts tell the first from the others.
    assert abs(scorers_part("quiet") - scorers_part("p3")) > 0.01
    assert abs(scorers_part("p4") - scorers_part("p3")) < 0.001


def bank_table(bank, name):
    return table_of(bank.parent / "tables" / f"{name}.csv")


@pytest.mark.parametrize("model", ["sage", "gat"])
def test_a_new_event_gets_its_twins_answer_at_its_time(bank, serve_model, model):
    result = train(bank, *JOBS["fraud"], "--model", model, *QUICK)
    server, rows = serve_model(result["model"]), predicted_rows(result)[:100]
    assert_same(server.score(nodes=[row["id"] for row in rows]), rows)
    payments = {row["payment"]: row for row in bank_table(bank, "payments")}
    nodes = [
        {
            "time": row["time"],
            "features": picked(row, "amount", "channel"),
            "neighbors": {"payments_account": [row["account"]], "payments_shop": [row["shop"]]},
        }
        for row in (payments[each["id"]] for each in rows)
    ]
    assert_same(server.score(nodes=nodes), rows, but=["id"])
    # No payment of the dataset has a second receipt.
    receipts = [row["receipt"] for row in bank_table(bank, "receipts")[:100]]
    busy = {"neighbors": {"receipts_payment": receipts}}
    assert server.score(nodes=[busy]) != server.score(nodes=[{}])


def test_a_new_timed_edge_gets_its_twins_answer(bank, serve_model):
    result = train(bank, *JOBS["bounced"], *QUICK)
    server, rows = serve_model(result["model"]), predicted_rows(result)[:100]
    assert_same(server.score(pairs=[{"id": row["id"]} for row in rows]), rows)
    transfers = {row["transfer"]: row for row in bank_table(bank, "transfers")}
    pairs = [
        picked(row, "source", "target", "time") | {"features": picked(row, "fee")}
        for row in (transfers[each["id"]] for each in rows)
    ]
    assert_same(server.score(pairs=pairs), rows, but=["id"])
    watched = " ".join(scrape(server.metrics))
    assert ("column=fee" in watched, "column=rating" in watched) == (True, False)
    known = {"id": rows[0]["id"], "at": pairs[1]["time"]}
    assert "own time" in server.call("/v1/score", {"pairs": [known]})[1]["error"]


@pytest.mark.parametrize("sampler", ["recent", "uniform"])
def test_a_forecast_is_as_of_any_time(bank, serve_model, sampler):
    result = train(bank, *JOBS["spend"], "--sample-type", sampler, *QUICK)
    server = serve_model(result["model"])
    for at in (None, str(when(DAYS // 2))):
        rows = predicted_rows(result, *(["--at", at] if at else []))
        assert_same(server.score(nodes=[row["id"] for row in rows], at=at), rows)
        assert_same(server.score(nodes=[{"id": row["id"], "time": at} for row in rows]), rows)
    late = bank_table(bank, "accounts")[-1]["account"]
    status, answer = server.call("/v1/score", {"nodes": [late], "at": str(when(1))})
    assert (status, "exists only from" in answer["error"]) == (400, True)


@pytest.mark.parametrize("job", ["links", "visits"])
def test_timed_links_are_scored_and_suggested_as_predict_does(bank, serve_model, job):
    result = train(bank, *JOBS[job], *QUICK)
    server = serve_model(result["model"])
    sources = [row["account"] for row in bank_table(bank, "accounts")[:20]]
    write_table("nodes.csv", id=sources)
    for at in (None, str(when(DAYS // 2))):
        flags = ["--at", at] if at else []
        rows = predicted_rows(result, "--top-k", 3, "--nodes", "nodes.csv", *flags)
        assert_same(server.score(nodes=sources, top_k=3, at=at), rows)
        pairs = [(row["source"], row["target"]) for row in rows]
        rows = predicted_rows(
            result, "--pairs", write_rows("p.csv", "source,target", pairs), *flags
        )
        assert_same(server.score(pairs=pairs, at=at), rows)


@pytest.mark.parametrize(
    ("header", "edges", "flags"),
    [("user,item", purchases(), []), ("source,target", friendships(), ["--undirected"])],
)
def test_suggestions_are_predicts_and_a_newcomer_gets_its_own(serve_model, header, edges, flags):
    millrace("dataset", "import", write_rows("edges.csv", header, edges), "graph", *flags)
    result = train("graph", "--epochs", 10)
    server = serve_model(result["model"])
    rows = predicted_rows(result, "--top-k", 5)[:250]
    assert_same(server.score(nodes=[row["source"] for row in rows[::5]], top_k=5), rows)
    own = ["p100", "p101", "p103", "p104"] if flags else [f"i{k}" for k in range(3, 100, 10)]
    found = [row["target"] for row in server.score(nodes=[{"neighbors": own}], top_k=4)]
    assert not set(found) & set(own)
    numbers = np.array([int(name[1:]) for name in found])
    assert (abs(numbers - 102) < 12 if flags else numbers % 10 == 3).all()


def test_a_pair_with_a_new_node_gets_what_predict_gives(serve_model):
    ids = [f"p{k}" for k in range(301)]
    sizes = np.random.default_rng(0).normal(size=301).round(3)
    own = ["p10", "p12", "p13", "p200"]
    for name, count, more in (("old", 300, []), ("new", 301, [(each, "p300") for each in own])):
        write_table("nodes.csv", id=ids[:count], size=sizes[:count])
        write_rows("edges.csv", "source,target", friendships() + more)
        millrace("dataset", "import", "edges.csv", name, "--features", "nodes.csv", "--directed")
    result = train("old", "--task", "link", "--pair-features", *QUICK)
    pairs = [(each, "p300") for each in ids[5:20]] + [("p300", each) for each in ids[5:20]]
    Path("pairs.csv").write_text("".join(f"{a},{b}\n" for a, b in [("source", "target"), *pairs]))
    rows = predicted_rows(result, "--dataset", "new", "--pairs", "pairs.csv")
    new = {"id": "p300", "features": {"size": sizes[300]}, "neighbors": own}
    asked = [[new if end == "p300" else end for end in pair] for pair in pairs]
    assert_same(serve_model(result["model"]).score(pairs=asked), rows)
