"""Exported embeddings go into FAISS as they are."""

import csv

import faiss
import numpy as np
from program import run


def test_an_index_of_inner_products_finds_what_top_k_suggests():
    random = np.random.default_rng(0)
    edges = np.column_stack([np.arange(2000) % 100, random.permutation(2000) % 150])
    np.savetxt("log.csv", edges, "%d", ",", header="user,item", comments="")
    run("dataset", "import", "log.csv", "shop")
    run("train", "shop", "--max-steps", 20, "--no-eval", "--out", "run")
    for name in ("user", "item"):
        run("predict", "run", "--type", name, "--out", f"{name}.npy")
    run("predict", "run", "--top-k", 5, "--out", "suggestions.csv")

    items = np.load("item.npy")
    index = faiss.IndexFlatIP(items.shape[1])
    index.add(items)
    _, nearest = index.search(np.load("user.npy"), 30)
    known = set(map(tuple, edges.tolist()))
    new = [[item for item in row if (user, item) not in known] for user, row in enumerate(nearest)]
    with open("suggestions.csv") as file:
        assert [int(row["target"]) for row in csv.DictReader(file)] == [
            item for row in new for item in row[:5]
        ]
