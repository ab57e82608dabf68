"""`dataset schema` drafts a schema that imports as it is."""

import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from harness import ENV, MILLRACE, millrace
from imports import imported, write
from pyarrow import csv


def drafted(source, *flags):
    """The draft's text, and the dataset that it gives."""
    text = millrace("dataset", "schema", source, *flags).stdout
    return text, imported(write("elsewhere/draft.yaml", text))


def joins(data):
    return {
        name: (relation["source"], relation["target"])
        for name, relation in data.relations.items()
        if "reverse_of" not in relation
    }


@pytest.fixture
def exports():
    random, ids = np.random.default_rng(0), np.arange(1, 61)
    tables = {
        "customers": {
            "id": ids,
            "orders": ids % 7 + 1,
            "branch_id": ids % 3 + 1,
            "referrer_id": [None, *ids[:-1] // 2 + 1],
            "joined": ["01/02/2024"] * 60,
            "grade": ["R", *map(str, ids[1:] % 5)],
        },
        "products": {"sku": [f"s{k}" for k in ids], "price": ids / 4},
        "orders": {
            "order_id": ids,
            "customerId": random.permutation(ids // 2 + 1),
            "gift": [f"s{k // 2 + 1}" for k in ids],
            "is_fraud": ids % 2,
        },
        "ratings": {"customer_id": ids // 2 + 1, "sku": [f"s{k}" for k in ids], "stars": ids % 5},
        "customer-device": {"customer": ids // 2 + 1, "device_id": ids % 9},
        "customer_labels": {"id": ids[:40], "label": ids[:40] % 2, "fold": ["train"] * 40},
    }
    Path("exports").mkdir()
    for name, columns in tables.items():
        csv.write_csv(pa.table(columns), f"exports/{name}.csv")
    write("exports/notes.json", '{"a": 1}')
    return "exports"


def test_ids_references_edges_and_labels_are_found_from_names_and_values(exports):
    text, data = drafted(exports)
    assert joins(data) == {
        "customer-device": ("customers", "device"),
        "ratings": ("customers", "products"),
        "customers_referrer_id": ("customers", "customers"),
        "orders_customerId": ("orders", "customers"),
        "orders_gift": ("orders", "products"),
    }
    assert data.feature_names("customers") == ["orders", "branch_id", "grade"]
    assert data.feature_names("ratings") == ["stars"]
    assert data.targets == {"customer_labels": {"name": "customer_labels", "for": "customers"}}
    assert len(data.target("customer_labels").splits[0]) == 40
    for words in ('# Guess: "gift" refers', "# is_fraud: {for: orders", "Set date_order", "JSON"):
        assert words in text


def test_paths_start_from_wherever_the_draft_is_written(exports):
    with Path("shop.yaml").open("w") as file:
        subprocess.run(
            [MILLRACE, "dataset", "schema", "exports/"], stdout=file, env=ENV, check=True
        )
    assert "file: exports/orders.csv" in Path("shop.yaml").read_text()
    imported("shop.yaml")
    millrace("dataset", "schema", exports, "--out", "a/shop.yaml")
    assert "file: ../exports/orders.csv" in Path("a/shop.yaml").read_text()
    imported("a/shop.yaml")
    again = millrace("dataset", "schema", exports, "--out", "a/shop.yaml", status=2)
    assert "--overwrite" in again.stderr


def test_a_databases_declared_keys_are_used_whatever_their_names():
    with closing(sqlite3.connect("shop.db")) as database:
        database.executescript("""
            CREATE TABLE "null" (x REAL, "a: #b" TEXT PRIMARY KEY, photo BLOB);
            CREATE TABLE "x""; DROP" ("no" INTEGER PRIMARY KEY, "p,q" REFERENCES "null");
            CREATE TABLE link (a REFERENCES "null", b REFERENCES "x""; DROP", PRIMARY KEY (a, b));
            CREATE VIEW everything AS SELECT * FROM link;
            INSERT INTO "null" VALUES (0.5, 'k', x'00'), (1.5, 'm', NULL);
            INSERT INTO "x""; DROP" VALUES (1, 'm'), (2, NULL), (3, 'gone');
            INSERT INTO link VALUES ('k', 2);
        """)
    text, data = drafted("shop.db")
    assert list(data.types) == ["null", 'x"; DROP']
    assert data.edges("link") == [("k", 2)]
    assert data.edges('x"; DROP_2') == [(1, "m"), (3, "gone")]
    assert "has ids that this table lacks" in text


def test_a_folder_with_no_reference_is_refused():
    write("lone/things.csv", "id,size\n1,2\n2,1\n")
    assert "no column that names" in millrace("dataset", "schema", "lone", status=2).stderr


def test_the_draft_of_formula_1_has_every_reference_and_no_other(real):
    expected = {
        "races": ["circuit"],
        "results": ["race", "driver", "constructor", "status"],
        "qualifying": ["race", "driver", "constructor"],
        "constructor_results": ["race", "constructor"],
        "constructor_standings": ["race", "constructor"],
        "driver_standings": ["race", "driver"],
    }
    assert joins(drafted(real / "f1")[1]) == {
        f"{table}_{kind}Id": (table, kind.removesuffix("s") + "s")
        for table, kinds in expected.items()
        for kind in kinds
    }


def test_the_draft_of_imdb_has_its_relations_and_its_several_labels(real):
    data = drafted(real / "imdb")[1]
    assert set(joins(data).values()) == {("movie", it) for it in ("actor", "director", "keyword")}
    assert data.target("label").array("targets").shape == (4932, 5)
    assert data.feature_names("movie") == ["x"]
