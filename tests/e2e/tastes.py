"""A purchase log in which each user buys mostly from one kind of item."""

import csv
from collections import defaultdict

import numpy as np

KINDS = 10


def purchases(users=300, items=200, each=12, seed=0):
    """Rows of (user, item). User k and item k are of kind k mod 10, and no pair is there twice."""
    random, rows = np.random.default_rng(seed), []
    for user in range(users):
        chances = np.where(np.arange(items) % KINDS == user % KINDS, 60.0, 1.0)
        bought = random.choice(items, each, replace=False, p=chances / chances.sum())
        rows += [(f"u{user}", f"i{item}") for item in bought]
    return rows


def friendships(nodes=300, seed=0):
    """Each node meets some of the next ones round a ring, so friends share friends."""
    random = np.random.default_rng(seed)
    steps = [(node, step) for node in range(nodes) for step in range(1, 9) if random.random() < 0.6]
    return [(f"p{node}", f"p{(node + step) % nodes}") for node, step in steps]


def kind(name):
    return int(name[1:]) % KINDS


def write_rows(name, header, rows):
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return name


def by_source(pairs):
    targets = defaultdict(list)
    for source, target in pairs:
        targets[source].append(target)
    return targets
