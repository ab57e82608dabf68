"""A schema file makes a typed dataset of tables and arrays."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from harness import millrace
from imports import Typed, imported, refusal, write
from pyarrow import csv, parquet

USERS = "user_id,age,boss,churn,fold\n30,3,\\N,yes,train\n10,1,30,no,train\n20,2,,no,test\n"
SHOPS = "shop\nzed\nabe\nidle\n"
PAYS = "user,shop,pay_id,amount,fraud\n30,zed,p1,5,0\n10,abe,p2,6,1\n30,zed,p3,7,0\n"
SCHEMA = """
nodes:
  users: {file: users.csv, references: {boss: users}}
  shops: {file: shops.csv}
edges:
  pays: {file: pays.csv, source: users, target: shops}
targets:
  churn: {for: users, split_column: fold}
  fraud: {for: pays, label_column: fraud, split: [1, 0, 0]}
"""


@pytest.fixture(autouse=True)
def shop(in_scratch_folder):
    for name, text in {"users": USERS, "shops": SHOPS, "pays": PAYS}.items():
        write(f"shop/{name}.csv", text)


def schema(text=SCHEMA, old="", new=""):
    assert old in text
    return write("shop/schema.yaml", text.replace(old, new))


def test_tables_become_types_relations_and_targets():
    data = imported(schema())
    assert list(data.relations) == ["pays", "rev_pays", "users_boss", "rev_users_boss"]
    assert data.table("users").features == {10: [1], 20: [2], 30: [3]}
    assert data.table("shops").ids.tolist() == ["abe", "idle", "zed"]
    assert data.edges("pays", "edge_rows") == [(10, "abe", 1), (30, "zed", 0), (30, "zed", 2)]
    assert data.edges("rev_pays", "edge_rows") == [("abe", 10, 1), ("zed", 30, 0), ("zed", 30, 2)]
    assert (data.edges("users_boss"), data.edges("rev_users_boss")) == ([(10, 30)], [(30, 10)])
    assert data.rows("pays") == [(30, "zed"), (10, "abe"), (30, "zed")]
    assert data.table("pays").features == {"p1": [5], "p2": [6], "p3": [7]}
    assert data.target("churn").labels == {10: "no", 20: "no", 30: "yes"}
    assert data.target("churn").splits == [[10, 30], [], [20]]
    assert data.target("fraud").labels == {"p1": "0", "p2": "1", "p3": "0"}
    entries = {each["entry"] for each in data.summary["import"]["decisions"]}
    assert {"nodes users", "edges pays, from users to shops", "target fraud, for pays"} < entries


def test_an_end_is_the_column_that_is_named_for_its_type():
    write("shop/e.csv", "movieId,userId\n1,2\n")
    text = (
        "nodes: {users: {}, movies: {}}\nedges: {e: {file: e.csv, source: users, target: movies}}"
    )
    assert imported(schema(text)).edges("e") == [(2, 1)]


def test_a_type_without_a_file_has_the_ids_that_all_its_relations_name():
    write("shop/homes.csv", "id,owner\n1,40\n2,NA\n")
    data = imported(
        schema("""
nodes: {users: {}, shops: , homes: {file: homes.csv, references: {owner: users}, reverse: false}}
edges: {pays: {file: pays.csv, source: users, target: shops, edge_features: [], id_column: none}}
""")
    )
    assert data.table("users").ids.tolist() == [10, 30, 40]
    assert list(data.relations) == ["pays", "rev_pays", "homes_owner"]
    assert data.edges("homes_owner") == [(1, 40)]
    assert not Path("out/edges").exists()


def test_arrays_parquet_and_databases_give_the_same_dataset_as_text():
    expected = imported(schema())
    expected = expected.edges("pays", "edge_rows"), expected.table("users").features
    parquet.write_table(csv.read_csv("shop/pays.csv"), "shop/pays.parquet")
    with closing(sqlite3.connect("shop/my.db")) as database:
        database.executescript("""
            CREATE TABLE [a "b":c] (user_id, age, boss, churn, fold);
            CREATE INDEX by_id ON [a "b":c] (user_id);
            INSERT INTO [a "b":c] VALUES
                (30, 3, NULL, 'yes', 'train'),
                (10, 1, 30.0, 'no', 'train'), (20, 2, '', 'no', NULL);
        """)
    data = imported(
        schema(SCHEMA.replace("pays.csv", "pays.parquet"), "users.csv", """'my.db:a "b":c'""")
    )
    assert (data.edges("pays", "edge_rows"), data.table("users").features) == expected
    assert data.edges("users_boss") == [(10, 30)]

    np.savez("shop/g.npz", x=np.eye(3), e=[[0, 2, 2, 1], [1, 0, 4, 1]], w=[5, 6, 7, 8], y=[1, 0, 1])
    data = imported(
        schema("""
nodes: {a: {file: "g.npz:x"}, b: {nodes: 6}}
edges: {r: {file: "g.npz:e", source: a, target: b, features: "g.npz:w"}}
targets: {t: {for: a, file: "g.npz:y", split: [1, 0, 0]}}
""")
    )
    assert data.edges("r", "edge_rows") == [(0, 1, 0), (1, 1, 3), (2, 0, 1), (2, 4, 2)]
    assert data.table("r").features == {0: [5], 1: [6], 2: [7], 3: [8]}
    assert (len(data.table("b").ids), data.target("t").labels) == (6, {0: "1", 1: "0", 2: "1"})


def test_labels_splits_and_ids_are_features_of_no_entry_that_reads_their_file():
    write("shop/late.csv", "user_id,age\n10,1\n20,2\n30,4\n")
    data = imported(
        schema("""
nodes:
  users: {file: users.csv, references: {boss: users}, label_column: churn, split_column: fold}
  shops: {}
  payments: {file: pays.csv, id_column: pay_id}
edges:
  pays: {file: pays.csv, source: users, target: shops, label_column: fraud, split: [1, 0, 0]}
  at: {file: pays.csv, source: payments, target: shops, src_column: pay_id, dst_column: shop}
targets:
  later: {for: users, file: late.csv, task: regression, split_column: fold}
""")
    )
    assert set(data.targets) == {"later", "churn", "fraud"}
    assert data.feature_names("users") == []
    assert [data.feature_names(name) for name in ("payments", "pays", "at")] == [["amount"]] * 3
    assert data.target("later").splits == [[10, 30], [], [20]]


def test_edges_keep_their_rows_and_weights_through_sorting_and_share_a_split_with_their_mirrors():
    random = np.random.default_rng(0)
    ends, label = random.integers(40, size=(2, 30_000)), random.integers(2, size=30_000)
    frame = {"src": ends[0], "dst": ends[1], "weight": np.arange(30_000), "label": label}
    csv.write_csv(pa.table(frame), "shop/e.csv")
    text = "nodes: {n: {}}\nedges: {e: {file: e.csv, source: n, target: n, undirected: true}}"
    data = imported(schema(text), "--memory-limit", "128M")
    assert data.relations["e"]["reverse_of"] == "e"
    pairs = list(zip(*ends.tolist(), strict=True))
    both = {(*pair[::way], row, row) for row, pair in enumerate(pairs) for way in (1, -1)}
    assert data.edges("e", "edge_rows", "edge_weight") == sorted(both)
    assert data.rows("e") == pairs
    sides = [{frozenset(pairs[row]) for row in rows} for rows in data.target("label").splits]
    assert sum(map(len, sides)) == len(set.union(*sides))
    assert [len(side) / 820 for side in sides] == pytest.approx([0.6, 0.2, 0.2], abs=0.06)


def test_labels_of_edges_come_from_another_file_by_their_ids():
    write("shop/late.csv", "pay_id,lost\np3,2.5\np1,1.5\n")
    late = "  lost: {for: pays, file: late.csv, task: regression, split: [1, 0, 0]}"
    values = imported(schema(SCHEMA + late)).target("lost").array("targets")
    np.testing.assert_equal(values[:, 0], [1.5, np.nan, 2.5])
    without_ids = schema(SCHEMA + late, "target: shops", "target: shops, id_column: none")
    assert "have no ids to match the rows of shop/late.csv" in refusal(without_ids)


def test_further_features_join_edges_by_id_and_categories_come_from_the_same_table():
    write("shop/more.csv", "pay_id,user,kind\np3,30,b\np1,30,a\np2,10,c\n")
    keys = "target: shops, features: more.csv, one_hot: kind"
    data = imported(schema(SCHEMA, "target: shops", keys))
    assert data.table("pays").features["p3"] == [7, 0, 1, 0]
    data.folder.rename("shop/earlier")
    write("shop/more.csv", "pay_id,user,kind\np3,30,b\np1,30,c\np2,10,c\n")
    data = imported(schema(SCHEMA, "target: shops", keys + ", categories_from: earlier"))
    assert data.table("pays").features["p3"] == [7, 0, 1, 0]


def test_ids_that_a_table_lacks_become_nodes_only_on_request():
    write("shop/pays.csv", PAYS + "99,abe,p4,1,0\n")
    message = refusal(schema())
    assert 'schema.yaml, line 6, in pays: "user" names no node' in message
    assert 'shop/pays.csv, line 5: the id "99" is not in shop/users.csv' in message
    ages = imported(schema(), "--accept", "unmatched-ids").table("users").columns["age"]
    assert ages == [1, 2, 3, None]


FAULTS = [
    ("users.csv", ",30,no", ",31,no", 'users.csv, line 3: the id "31" is not in shop/users.csv'),
    ("users.csv", "20,2", "10,2", 'users.csv, line 4: node "10" has another row'),
    ("pays.csv", "user,shop,", "a,b,", "with src_column and dst_column (a name"),
    ("shops.csv", "idle", "abe", 'shops.csv, line 4: node "abe" has another row'),
    ("schema.yaml", "boss: users", "boss: user", 'line 3: there is no node type "user". Did you'),
    ("schema.yaml", "for: pays", "for: pay", "Did you mean pays?"),
    ("schema.yaml", "label_column", "lable_column", "Did you mean label_column?"),
    ("schema.yaml", "edges:", "edge:", "Did you mean edges?"),
    ("schema.yaml", "shops.csv", "a, within: 3d", "line 4: within is a key of targets, and not"),
    ("schema.yaml", "shops.csv", "a, src_column: t", "is a key of edges, and not of nodes"),
    ("schema.yaml", "shops.csv", "a, file: b", '"file" is on line 4 too'),
    ("schema.yaml", "shops.csv", "a, missing: [null]", "put it in quotes"),
    ("schema.yaml", "{boss:", "{task: 1, boss:", 'no node type "1"'),
    ("schema.yaml", "{file: users.csv", "{split: [1, 0, 0], file: users.csv", "Move it to churn"),
    ("schema.yaml", "column: fraud", "column: frod", 'label_column is "frod", and shop/pays.csv'),
    ("schema.yaml", "column: fraud", "column: shop", "holds ids, references or lists"),
    ("schema.yaml", "target: shops", "target: shops, weight_column: fraud", "weight_column: none"),
    ("schema.yaml", "target: shops", "target: shops, undirected: true", "joins two types"),
    ("schema.yaml", "target: shops", "target: shops, drop_duplicates: true", "each row stays"),
    ("schema.yaml", ", target: shops", "", "needs file, source and target"),
    ("schema.yaml", "  shops: {", "  rev_pays: {}\n  shops: {", '"rev_pays" is the name of'),
    ("schema.yaml", "  shops: {", "  cards: {}\n  shops: {", "line 4, in cards: there is no such"),
]


@pytest.mark.parametrize(("file", "old", "new", "message"), FAULTS)
def test_a_fault_is_refused_with_its_place_and_in_the_schemas_words(file, old, new, message):
    path = schema().with_name(file)
    assert old in path.read_text()
    write(path, path.read_text().replace(old, new, 1))
    assert message in refusal("shop/schema.yaml")


def test_schemas_past_the_limits_are_refused():
    words = ",".join(["a" * 99] * 2000)
    aliases = "".join(f"  t{k}: {{missing: *words}}\n" for k in range(9))
    for text, message in {
        "#" * 300_000: "262 kB",
        "nodes: " + "[" * 100_000: "not YAML",
        "nodes: &a {x: *a}": 'there is no key "x"',
        f"nodes:\n  t: {{missing: &words [{words}]}}\n{aliases}": "aliases written out",
        "nodes:\n" + "".join(f"  t{k}: {{}}\n" for k in range(101)): "more than 100 entries",
    }.items():
        assert message in refusal(schema(text))
    assert "Write it there, as the key fill" in refusal(schema(), "--fill", "0")


def test_a_name_is_text_whatever_yaml_or_a_flag_would_make_of_it():
    write("shop/odd.csv", 'on,"a,b",a,b,1.10\n1,2,3,4,1\n')
    text = 'nodes: {no: {file: odd.csv, header: yes, id_column: on, drop_columns: ["a,b"], '
    data = imported(schema(text + "references: {1.10: no}}}"))
    assert (data.feature_names("no"), data.edges("no_1.10")) == (["a", "b"], [(1, 1)])


def test_a_typed_dataset_is_replaced_whole_and_converts_to_f16():
    imported(schema(), "--feature-dtype", "f32")
    write("out/notes.txt", "mine")
    assert "--overwrite" in millrace("dataset", "import", schema(), "out", status=2).stderr
    assert "is a typed dataset" in refusal("out")
    millrace("dataset", "convert", "out", "half")
    half = Typed("half")
    assert half.table("pays").array("feat").dtype == half.table("users").array("feat").dtype == "f2"
    assert half.table("users").features == Typed("out").table("users").features
    assert half.edges("pays", "edge_rows") == Typed("out").edges("pays", "edge_rows")
    assert half.target("churn").splits == [[10, 30], [], [20]]

    write("plain.csv", "src,dst\n1,2\n")
    millrace("dataset", "import", "plain.csv", "out", "--overwrite")
    assert not any(path.is_dir() for path in Path("out").iterdir())
    millrace("dataset", "import", schema(), "out", "--overwrite", "--json")
    names = {"manifest.json", "meta.txt", "nodes", "edges", "relations", "targets", "notes.txt"}
    assert {path.name for path in Path("out").iterdir()} == names
