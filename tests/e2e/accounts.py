"""A table of accounts as a database would export it, whose rare class its raw columns give away."""

import csv

import numpy as np
from harness import millrace
from imports import imported, write

QUICK = ["--epochs", 12]


def accounts(count=1500, seed=0):
    """Columns by name. An account is the same whatever the count."""
    draws = np.random.default_rng(seed).normal(size=(count, 5))
    country = np.array(["DE", "FR", "US"])[np.digitize(draws[:, 1], [-0.5, 0.8])]
    risk = draws[:, 0] + 1.5 * (country == "US") + 0.4 * draws[:, 2]
    return {
        "id": [f"acct-{i}" for i in range(count)],
        "amount": [
            "" if gap > 2 else f"{np.exp(8 + 3 * z):.2f}" for z, gap in draws[:, [0, 3]].tolist()
        ],
        "country": country.tolist(),
        "opened": (np.datetime64("2020-01-01") + (300 * draws[:, 4]).astype(int)).tolist(),
        "verified": np.where(draws[:, 3] > 0, "true", "false").tolist(),
        "label": np.where(risk > 1.9, "fraud", "legit").tolist(),
    }


def import_table(table, folder, *flags):
    """With each row linked to two earlier ones."""
    ids = table["id"]
    links = "".join(f"{ids[i]},{ids[i // n]}\n" for i in range(1, len(ids)) for n in (2, 7))
    with open("nodes.csv", "w", newline="") as file:
        csv.writer(file).writerows([list(table), *zip(*table.values(), strict=True)])
    direction = [] if "--undirected" in flags else ["--directed"]
    edges = write("edges.csv", "src,dst\n" + links)
    dataset = imported(edges, "--features", "nodes.csv", *direction, *flags)
    dataset.folder = dataset.folder.rename(folder)
    return dataset


def predicted(run, *flags):
    """The rows by their ids, in the file's order."""
    millrace("predict", run, "--out", "predicted.csv", "--overwrite", *flags)
    with open("predicted.csv", newline="") as file:
        return {row.pop("id"): row for row in csv.DictReader(file)}


def column(rows, name, ids=None):
    return np.array([float(rows[node][name]) for node in ids or rows])


def roc_auc(scores, positive):
    differences = scores[positive, None] - scores[None, ~positive]
    return (np.sign(differences).mean() + 1) / 2
