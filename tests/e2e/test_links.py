"""Link prediction's figures, on graphs that have nothing to learn."""

import numpy as np
import pytest
from harness import train
from imports import imported, write


@pytest.mark.parametrize(
    ("direction", "items", "strays"),
    [("--undirected", 300, 0), ("--undirected", 300, 400), (None, 300, 0), (None, 0, 8000)],
)
def test_random_edges_score_one_half_though_features_give_kinds_and_degrees(
    direction, items, strays
):
    """`strays` of the edges join two users. A few nodes have most of the edges."""
    random = np.random.default_rng(0)
    users = 2000 - items
    sources = (users * random.random(8000) ** 2).astype(int)
    targets = users + (items * random.random(8000) ** 1.5).astype(int)
    targets[:strays] = random.integers(users, size=strays)
    number = random.permutation(2000)
    x = random.normal(size=(2000, 8))
    x[number, 0] = np.arange(2000) < users
    x[number, 1] = np.log1p(np.bincount(np.append(sources, targets), minlength=2000))
    np.save("x.npy", x)
    rows = (f"{s},{t}\n" for s, t in zip(number[sources], number[targets], strict=True))
    edges = write("edges.csv", "src,dst\n" + "".join(rows))
    imported(edges, "--features", "x.npy", *filter(None, [direction]))
    flags = ["--task", "link", "--fanout", 5, 5, "--hidden", 16, "--batch-size", 512, "--lr", 0.01]
    result = train("out", *flags, "--epochs", 5, "--edge-split", "0.7,0.05,0.25")
    assert result["test_measures"]["roc_auc"] == pytest.approx(0.5, abs=0.04)
