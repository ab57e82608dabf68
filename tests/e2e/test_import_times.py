"""Import reads times, sorts each node's edges by them, and splits examples by them."""

import csv
import json
import re
import shutil
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from harness import millrace
from imports import Imported, imported, refusal, write
from pyarrow import parquet

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
DAY = 86_400_000_000
ENDS = [(1, 2), (3, 2), (2, 1), (1, 2)]
MOMENTS = [
    datetime(2024, 3, 31, 13, 30, 5, tzinfo=UTC),
    datetime(2023, 1, 2, 0, 0, 1, tzinfo=UTC),
    datetime(2024, 12, 25, 23, 59, 59, tzinfo=UTC),
    datetime(2022, 7, 4, 9, 5, tzinfo=UTC),
]
INDIA = timezone(timedelta(hours=5, minutes=30))


def micros(moment):
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment).replace(tzinfo=UTC)
    return (moment - EPOCH) // timedelta(microseconds=1)


def edge_list(times, header="src,dst,time"):
    rows = zip(ENDS, times, strict=False)
    return write("edges.csv", header + "\n" + "".join(f"{a},{b},{t}\n" for (a, b), t in rows))


def parquet_edges(**times):
    src, dst = zip(*ENDS, strict=True)
    parquet.write_table(pa.table({"src": src, "dst": dst, **times}), "edges.parquet")
    return "edges.parquet"


def arrays(data):
    return {path.relative_to(data.folder): path.read_bytes() for path in data.folder.rglob("*.bin")}


def times_of(data, name):
    table = data.table(name)
    return dict(zip(table.ids.tolist(), table.array("times").tolist(), strict=True))


def examples(data, name):
    """Each (id, time) with its label and split, in the order in which they are stored."""
    part = data.part("targets", data.targets, name)
    ids = data.table(data.targets[name]["for"]).ids[part.array("example_rows")]
    if "targets" in part.manifest["arrays"]:
        labels = part.array("targets")[:, 0].tolist()
    else:
        labels = [part.manifest["class_names"][label] for label in part.array("label")]
    sides = {k: side for side in ("train", "valid", "test") for k in part.array(f"{side}_set")}
    keys = zip(ids.tolist(), part.array("times").tolist(), strict=True)
    return {key: (labels[k], sides.get(k)) for k, key in enumerate(keys)}


@pytest.fixture
def expected():
    return arrays(imported(edge_list(moment.isoformat() for moment in MOMENTS)))


def test_an_edge_list_with_times_is_typed_and_its_rows_are_sorted_by_time():
    data = imported(edge_list(moment.isoformat() for moment in MOMENTS))
    a, b, c, d = map(micros, MOMENTS)
    assert data.manifest["times"] == {"unit": "microseconds", "first": d, "last": c}
    assert data.manifest["requires"] == ["types", "times"]
    forward, reverse = data.relation("edges"), data.relation("rev_edges")
    assert forward.array("edge_times").tolist() == [c, d, b, a]
    assert forward.array("indices").tolist() == [1, 0, 2, 0]
    assert reverse.array("edge_times").tolist() == [d, a, c, b]
    assert (forward.manifest["max_degree"], reverse.manifest["max_degree"]) == (3, 2)
    assert "taken by its name" in json.dumps(data.summary)
    assert isinstance(imported("edges.csv", "--time-column", "none"), Imported)


SPELLINGS = {
    "no zone": lambda t: f"{t:%Y-%m-%d %H:%M:%S}",
    "Z": lambda t: f"{t:%Y-%m-%dT%H:%M:%S}.000Z",
    "offset": lambda t: t.astimezone(INDIA).isoformat(),
    "day first": lambda t: f"{t:%d/%m/%Y %H:%M:%S}",
    "American": lambda t: f"{t.month}/{t.day}/{t.year} {t:%I:%M:%S %p}",
    "German": lambda t: f"{t:%d.%m.%Y %H:%M:%S}",
    "month by name": lambda t: f"{t:%d-%b-%y %H:%M:%S}",
    "digits": lambda t: f"{t:%Y%m%d%H%M%S}",
    "s": lambda t: micros(t) // 10**6,
    "s as floats": lambda t: f"{micros(t) / 10**6:.18e}",
    "ms": lambda t: micros(t) // 1000,
    "us": micros,
    "ns": lambda t: micros(t) * 1000 + 999,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_time_gives_the_same_bytes(expected, spelling):
    assert arrays(imported(edge_list(map(SPELLINGS[spelling], MOMENTS)))) == expected


def test_typed_times_and_a_date_beside_its_time_of_day_give_those_bytes_too(expected):
    for kind in (pa.timestamp("ms"), pa.timestamp("ns", "Asia/Tokyo")):
        assert arrays(imported(parquet_edges(timestamp=pa.array(MOMENTS, kind)))) == expected
    days, clocks = [t.date() for t in MOMENTS], [t.time() for t in MOMENTS]
    assert arrays(imported(parquet_edges(date=days, time=clocks))) == expected
    pairs = edge_list((f"{t:%F,%T}" for t in MOMENTS), "src,dst,day,hour")
    assert arrays(imported(pairs, "--time-column", "day,hour")) == expected
    np.save("ends.npy", np.array(ENDS))
    naive = np.array([t.replace(tzinfo=None) for t in MOMENTS], "datetime64[s]")
    for times in (naive, naive.astype(">M8[ns]"), naive.astype(np.int64), naive.astype(float)):
        np.save("times.npy", times)
        assert arrays(imported("ends.npy", "--times", "times.npy")) == expected
    np.save("times.npy", naive.astype("datetime64[M]"))
    assert imported("ends.npy", "--times", "times.npy").manifest["times"]["first"] == micros(
        "2022-07-01"
    )
    for count, message in ((3, "more edges than their 3 times"), (5, "4 edges and 5 times")):
        np.save("times.npy", np.resize(naive, count))
        assert message in refusal("ends.npy", "--times", "times.npy")


@pytest.mark.parametrize(
    ("cell", "flags", "unit", "time"),
    [
        ("1289241911.72836", [], "microseconds", 1289241911_728360),
        ("2010-11-08 18:45:11.728360999", [], "microseconds", 1289241911_728360),
        ("1950-05-13T00:00:00.000001", [], "microseconds", micros("1950-05-13") + 1),
        ("-619747200", [], "microseconds", micros("1950-05-13")),
        ("20240131", [], "microseconds", micros("2024-01-31")),
        ("2019", [], "ticks", 2019),
        ("1289241911", ["--time-unit", "ticks"], "ticks", 1289241911),
        ("36.5", ["--time-unit", "s"], "microseconds", 36_500_000),
        ("45322.5625", ["--time-unit", "excel"], "microseconds", micros("2024-01-31T13:30")),
        ("01/02/2024", ["--date-order", "dmy"], "microseconds", micros("2024-02-01")),
        ("2024-01-31", ["--time-offset=-1.5d"], "microseconds", micros("2024-01-29T12:00")),
        ("7", ["--time-offset", "2"], "ticks", 9),
    ],
)
def test_a_time_is_read_exactly(cell, flags, unit, time):
    data = imported(edge_list([cell, cell]), *flags)
    assert data.manifest["times"] == {"unit": unit, "first": time, "last": time}


@pytest.mark.parametrize(
    ("cells", "flags", "message"),
    [
        (["2024-01-31", "", "2024-02-01"], [], 'line 3: "time" has no time'),
        ([1700000000, "NULL", 1700000001], [], "--time-column none"),
        (["2024-01-31", "2024-02-30", "2024-02-01"], [], 'line 3: "time" holds "2024-02-30"'),
        (["01/02/2024", "03/04/2024"], [], "--date-order dmy or --date-order mdy"),
        (["31/01/2024", "01/31/2024"], [], "Write all its dates in one way"),
        (["31/01/2024"] * 2, ["--date-order", "mdy"], "cannot be month first"),
        ([1700000000, 1700000000000, 1700000001], [], "line 3"),
        ([1700000000, 0, 1700000001], [], "would make it 1970-01-01"),
        ([1700000000, "1.7E+09", 1700000001], [], "with all their digits"),
        ([1700000000, "2024-01-31", 1700000001], [], "among Unix seconds"),
        ([2024013113, 2024013114], [], "a date and its hour"),
        ([1, 2.5, 3], [], "--time-unit s"),
        (["2024-01-31"] * 2, ["--time-offset", "1mo"], "give those in days"),
        (["2024-01-31"] * 2, ["--time-unit", "ticks"], "cannot be ticks"),
        ([1, 2], ["--time-offset", "1d"], "times are ticks"),
    ],
)
def test_a_time_that_could_be_misread_is_refused(cells, flags, message):
    assert message in refusal(edge_list(cells), *flags)


def test_ticks_that_look_like_a_spreadsheets_days_get_a_warning():
    assert "--time-unit excel" in imported(edge_list([45322, 45323])).summary["warnings"][0]


def test_one_late_date_settles_the_order_of_all():
    rows = "1,2,01/02/2024\n" * 3000 + "2,1,01/13/2024\n"
    data = imported(write("edges.csv", "src,dst,date\n" + rows))
    assert data.manifest["times"]["first"] == micros("2024-01-02")


def test_a_column_that_holds_no_instants_is_not_taken_for_its_name():
    assert isinstance(imported(edge_list(["1:34:50.6", "+5.478", "+8.1", "\\N"])), Imported)
    assert isinstance(imported(edge_list([1.5, 2.25, 0.5])), Imported)
    assert isinstance(imported(parquet_edges(time=[timedelta(seconds=3)] * 4)), Imported)


@pytest.mark.parametrize("cell", ["2023-03", "2023-W13", "31-MAR-23 11.19.16 AM"])
def test_a_timestamp_that_cannot_be_read_is_refused(cell):
    source = edge_list([cell] * 4, header="src,dst,timestamp")
    assert cell in refusal(source)
    assert isinstance(imported(source, "--time-column", "none"), Imported)


def test_dates_that_are_not_taken_for_the_edges_times_get_a_warning():
    source = edge_list(MOMENTS, header="src,dst,created_at")
    schema = "nodes: {a: {}}\nedges: {e: {file: edges.csv, source: a, target: a}}"
    for given in (source, write("s.yaml", schema)):
        done = millrace("dataset", "import", given, "out", "--overwrite")
        assert re.search(r'warning: .*"created_at" of edges.csv may hold', done.stderr)


def test_undirected_edges_keep_their_repeats_and_weights_follow_their_edges():
    text = "src,dst,weight,time\n1,2,4,9\n1,2,3,5\n2,1,2,5\n1,2,1,5\n"
    edges = imported(write("edges.csv", text), "--undirected").relation("edges")
    assert edges.array("edge_times").tolist() == [5, 5, 5, 9] * 2
    assert edges.array("edge_weight").tolist() == [3, 2, 1, 4] * 2
    merged = imported("edges.csv", "--undirected", "--drop-duplicates").relation("edges")
    assert merged.array("edge_weight").tolist() == [3, 4] * 2


def test_more_edges_than_the_memory_holds_are_sorted_as_numpy_sorts_them():
    random = np.random.default_rng(0)
    src, dst, time = random.integers([0, 0, -50], [300, 40, 50], (1_200_000, 3)).T
    parquet.write_table(pa.table({"src": src, "dst": dst, "time": time, "x": src}), "e.parquet")
    data = imported("e.parquet", "--edge-features", "x", "--memory-limit", "128M")
    for name, (near, far) in {"edges": (dst, src), "rev_edges": (src, dst)}.items():
        order = np.lexsort((far, time, near))
        for array, values in {"edge_rows": order, "indices": far[order]}.items():
            np.testing.assert_array_equal(data.relation(name).array(array), values)
        np.testing.assert_array_equal(data.relation(name).array("edge_times"), time[order])
    millrace("dataset", "check", "out")


SHOP = {
    "users.csv": "user_id,age,born\n1,30,1994-01-01\n2,40,1984-01-01\n",
    "orders.csv": "order_id,user_id,date,time,total\n"
    "10,1,2024-01-03,12:00:00,1\n11,1,2024-01-02,\\N,0\n12,2,2024-01-05,06:00:00,1\n",
    "items.csv": "item_id,order_id,size\n1,12,1\n2,10,0\n",
    "notes.csv": "note_id,item_id\n7,2\n",
    "views.csv": "user_id,order_id,timestamp,x\n2,10,2024-01-01,1\n1,10,2024-01-09,2\n",
    "churn.csv": "user_id,date,label\n2,2024-02-01,a\n1,2024-03-01,b\n1,2024-02-01,b\n"
    "2,2024-01-01,a\n",
    "shop.yaml": """
nodes:
  notes: {file: notes.csv, references: {item_id: items}, time_from: item_id}
  items: {file: items.csv, references: {order_id: orders}, time_from: order_id, time_offset: 12h}
  users: {file: users.csv}
  orders: {file: orders.csv, references: {user_id: users}}
edges:
  views: {file: views.csv, source: users, target: orders, accept: [early-edges]}
targets:
  churn: {for: users, file: churn.csv}
""",
}


@pytest.fixture
def shop():
    for name, text in SHOP.items():
        write(name, text)
    return "shop.yaml"


def test_rows_take_times_from_their_columns_and_along_references(shop):
    data = imported(shop)
    noon, night, dawn = map(micros, ("2024-01-03T12:00", "2024-01-02", "2024-01-05T06:00"))
    assert times_of(data, "orders") == {10: noon, 11: night, 12: dawn}
    assert times_of(data, "items") == {1: dawn + DAY // 2, 2: noon + DAY // 2}
    assert times_of(data, "notes") == {7: noon + DAY // 2}
    assert "timed" not in data.types["users"]
    assert data.table("orders").kinds == {"total": "number"}
    assert data.relation("orders_user_id").array("edge_times").tolist() == [night, noon, dawn]
    assert "edge_times" not in data.relation("rev_orders_user_id").manifest["arrays"]
    assert data.relation("rev_orders_user_id").manifest["max_degree"] == 1
    assert data.relations["orders_user_id"]["reference"]
    assert "reference" not in data.relations["rev_orders_user_id"]
    # The first view is dated before its order exists.
    late = micros("2024-01-09")
    assert data.table("views").array("times").tolist() == [noon, late]
    assert data.edges("rev_views", "edge_times") == [(10, 1, late), (10, 2, noon)]
    assert data.feature_names("views") == ["x"]


def test_a_table_of_labels_with_times_gives_examples_in_the_order_of_time_and_node(shop):
    data = imported(shop)
    january, february, march = (micros(f"2024-0{month}-01") for month in (1, 2, 3))
    assert list(examples(data, "churn").items()) == [
        ((2, january), ("a", "train")),
        ((1, february), ("b", "valid")),
        ((2, february), ("a", "valid")),
        ((1, march), ("b", "test")),
    ]
    info = millrace("dataset", "info", "out").stdout
    for words in ("from 2024-01-02 to 2024-01-09", "4 examples with times", "test from 2024-03-01"):
        assert words in info


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("items.csv", "2,10", "2,", 'items.csv, line 3: "order_id" names no row of "orders"'),
        ("orders.csv", "06:00:00", "noon", 'orders.csv, line 4: "time" holds "noon"'),
        ("churn.csv", "03-01", "02-01", "line 4: this id and time are also those of churn.csv, l"),
        ("shop.yaml", "churn.csv", "churn.csv, time_column: 1", "churn.csv holds ticks"),
        ("shop.yaml", "from: item_id", "from: note_id", "which is no such reference"),
        ("shop.yaml", "{user_id: users}", "{user_id: users}, time_column: none", "has no times"),
        ("shop.yaml", "users.csv", "users.csv, time_offset: 1d", "no column holds any"),
        ("shop.yaml", "users.csv", "users.csv, time_column: age", "orders.csv holds real times"),
        ("shop.yaml", "users.csv", "users.csv, time_column: born, time_offset: 11000d", "exists"),
        ("shop.yaml", "for: users", "for: views, time_column: date", "at its own time"),
        ("shop.yaml", "churn.csv", "churn.csv, valid_from: 2020-01-01", "nothing to train on"),
        ("shop.yaml", "churn.csv", "churn.csv, valid_from: 01/02/2024", "with its year first"),
        ("shop.yaml", "file: churn.csv", "label_column: age, test_from: 1", "has no times"),
    ],
)
def test_a_fault_of_time_in_a_schema_is_refused(shop, file, old, new, message):
    assert old in SHOP[file]
    write(file, SHOP[file].replace(old, new))
    assert message in refusal(shop)


def test_arrays_give_the_times_of_nodes_and_of_examples():
    np.save("born.npy", np.array([3, 1, 2]))
    np.save("asked.npy", np.array([9, 5, 7, 5]))
    write("cites.csv", "src,dst\n0,1\n2,1\n")
    write("labels.csv", "id,label\n0,a\n2,b\n0,b\n1,a\n")
    text = """
        nodes: {papers: {times: born.npy}}
        edges: {cites: {file: cites.csv, source: papers, target: papers, time_from: source}}
        targets: {t: {for: papers, file: labels.csv, times: asked.npy}}"""
    data = imported(write("s.yaml", text))
    assert times_of(data, "papers") == {0: 3, 1: 1, 2: 2}
    assert data.edges("rev_cites", "edge_times") == [(1, 0, 3), (1, 2, 2)]
    assert list(examples(data, "t")) == [(1, 5), (2, 5), (0, 7), (0, 9)]


def test_a_circle_of_time_from_is_refused():
    write("staff.csv", "id,boss\n1,1\n")
    text = "nodes: {staff: {file: staff.csv, references: {boss: staff}, time_from: boss}}"
    assert "in a circle" in refusal(write("s.yaml", text))


def rated(times):
    rows = (f"{k % 7},{k % 5},{(k % 3 - 1) * 5},{time}\n" for k, time in enumerate(times))
    return write("rated.csv", "src,dst,rating,time\n" + "".join(rows))


@pytest.mark.parametrize(
    ("times", "flags", "sizes"),
    [
        (range(100, 0, -1), [], [70, 15, 15]),
        (range(100), ["--split", "0.5,0.2,0.3"], [50, 20, 30]),
        (range(100), ["--split", "1,0,0"], [100, 0, 0]),
        (range(100), ["--valid-from", "40", "--test-from", "90"], [40, 50, 10]),
        (range(100), ["--valid-from", "40"], [40, 30, 30]),
        (range(100), ["--test-from", "85"], [70, 15, 15]),
        ([k // 8 for k in range(100)], [], [72, 16, 12]),
        ([1] * 90 + [2] * 5 + [3] * 5, [], [90, 5, 5]),
        ([1] * 5 + [2] * 5 + [3] * 90, [], [5, 5, 90]),
        ([1] * 9, [], [9, 0, 0]),
    ],
)
def test_splits_go_by_time_and_never_part_equal_times(times, flags, sizes):
    data = imported(rated(times), "--label-column", "rating", "--unlabelled", "none", *flags)
    splits = [np.array(times)[rows] for rows in data.target("rating").splits]
    assert list(map(len, splits)) == sizes
    for earlier, later in ((0, 1), (1, 2), (0, 2)):
        assert splits[earlier].max(initial=-1) < splits[later].min(initial=999)


def test_an_edges_label_stays_a_feature_that_its_own_example_hides():
    data = imported(rated(range(6)), "--label-expression", "RATING < 0")
    assert list(data.target("label").labels.values()) == list("100100")
    assert data.target("label").manifest["hidden_columns"] == ["rating"]
    assert data.table("edges").columns == {"rating": [-5, 0, 5] * 2}
    by_column = imported("rated.csv", "--label-column", "rating", "--task", "regression")
    assert by_column.target("rating").manifest["hidden_columns"] == ["rating"]
    for flags in (["--time-column", "none"], ["--edge-features", "none"]):
        data = imported("rated.csv", "--label-expression", "rating < 0", *flags)
        assert data.feature_names("edges") == []
        assert "hidden_columns" not in data.target("label").manifest


def test_a_nodes_label_in_sql_takes_its_columns_out_of_the_features():
    write("users.csv", 'id,"it\'s ""due""",paid,age\n3,"$1,200",NA,1\n1,$5,7,2\n2,$9,1,3\n')
    write("edges.csv", "src,dst\n1,2\n4,3\n")
    label = '"it\'s ""due""" - paid'
    flags = ["--features", "users.csv", "--task", "regression", "--split", "1,0,0"]
    data = imported("edges.csv", *flags, "--label-expression", label)
    np.testing.assert_array_equal(
        data.target("label").array("targets").T, [[-2, 8, np.nan, np.nan]]
    )
    assert data.feature_names("nodes") == ["age"]


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("ratting < 0", 'are "src", "dst", "rating", "time"'),
        ("max(rating)", "needs the keys from and within"),
        ("rating; SELECT 1", "a semicolon"),
        ("rating) + (1", "a bracket"),
        ("rating + (SELECT count(*) FROM read_csv('rated.csv'))", "disabled by configuration"),
        ("rating + NULL", "NULL for every row"),
    ],
)
def test_sql_that_is_no_label_is_refused(label, message):
    assert message in refusal(rated(range(6)), "--label-expression", label)


def random_events(seed=0, first=0, last=400):
    random = np.random.default_rng(seed)
    columns = random.integers([0, 0, first, 1], [30, 30, last + 1, 100], (500, 4))
    return [(0, 1, first, 1), (0, 1, last, 1), *map(tuple, columns.tolist())]


def forecast(events, keys, *flags, nodes=32, run=imported):
    rows = "".join(f"{a},{b},{time},{amount}\n" for a, b, time, amount in events)
    write("pays.csv", "src,dst,time,amount\n" + rows)
    text = f"""
        nodes: {{users: {{nodes: {nodes}}}}}
        edges: {{pays: {{file: pays.csv, source: users, target: users}}}}
        targets: {{soon: {{for: users, from: pays, {keys}}}}}"""
    return run(write("s.yaml", text), *flags)


PERIODS = "within: 10, valid_from: 200, test_from: 300"
EVERY_TEN = [*range(0, 290, 10), *range(300, 400, 10)]


@pytest.mark.parametrize(
    ("keys", "ends", "times", "active", "label"),
    [
        ("by: src, label: count(*) = 0", [0], EVERY_TEN, 120, lambda sums: int(not sums)),
        ("by: dst, active: 7, label: count(*)", [1], EVERY_TEN, 7, len),
        ("by: [src, dst], active: ever, label: sum(amount)", [0, 1], EVERY_TEN, 999, sum),
        ("by: source, active: all, label: count(*), at: [5, 195, 250, 300, 391]", [0],
         [5, 250, 300], None, len),
        ("by: src, every: 4, label: max(amount)", [0],
         [*range(2, 191, 4), *range(200, 290, 4), *range(300, 391, 4)], 120, max),
    ],
)  # fmt: skip
def test_labels_made_from_events_are_those_of_a_plain_loop(keys, ends, times, active, label):
    events = random_events()
    expected = {}
    for time in times:
        split = "train" if time < 200 else "valid" if time < 300 else "test"
        for node in range(32):
            own = [event for event in events if any(event[end] == node for end in ends)]
            amounts = [amount for *_, at, amount in own if time < at <= time + 10]
            is_active = not active or any(time - active < at <= time for *_, at, _ in own)
            if is_active and (amounts or label not in (sum, max)):
                expected[node, time] = (label(amounts), split)
    found = examples(forecast(events, f"{keys}, task: regression, {PERIODS}"), "soon")
    assert list(found.items()) == list(expected.items())
    millrace("dataset", "check", "out")


def test_labels_are_the_same_when_the_memory_holds_few_times_at_once():
    keys = f"by: src, label: count(*), task: regression, every: 5, {PERIODS}"
    whole = examples(forecast(random_events(), keys), "soon")
    pieces = forecast(random_events(), keys, "--memory-limit", "128M", nodes=500_000)
    assert list(examples(pieces, "soon").items()) == list(whole.items())


def test_the_test_period_changes_no_earlier_example():
    def earlier(events):
        data = forecast(events, f"by: src, label: sum(amount) > 50, {PERIODS}")
        return [item for item in examples(data, "soon").items() if item[1][1] != "test"]

    events = random_events()
    past = [event for event in events if event[2] < 300]
    assert earlier(events) == earlier(random_events(1, 300, 777) + past) != []


@pytest.mark.parametrize(("stray", "part"), [(5000, "last 15 %"), (-5000, "first 70 %")])
def test_one_event_far_from_all_others_is_a_question(stray, part):
    events = [(k % 32, k % 7, k % 400, 1) for k in range(800)] + [(1, 2, stray, 1)]
    keys = "by: src, label: count(*) = 0, within: 10"
    assert f"only 1 of the 801 lie in the {part}" in forecast(events, keys, run=refusal)
    assert examples(forecast(events, keys, "--accept", "stray-times"), "soon")


def test_default_periods_hold_whole_windows():
    found = examples(forecast(random_events(), "by: src, label: count(*) > 0, within: 45"), "soon")
    train, valid, test = (
        [time for (_, time), (_, split) in found.items() if split == name]
        for name in ("train", "valid", "test")
    )
    assert max(train) + 45 <= min(valid) <= max(valid) + 45 <= min(test) <= max(test) <= 400 - 45


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("label: count(*), within: 10", "by: source, by: target"),
        ("by: src, label: count(*)", "needs from, label and within"),
        ("by: src, label: amount, within: 10", "a label is an aggregate"),
        ("by: src, label: count(*), within: 30d", "times are ticks"),
        ("by: src, label: count(*), within: 0", "must be above 0"),
        ("by: src, label: count(*), within: 500", "Choose a shorter within"),
        ("by: src, label: count(*), within: 5, split_column: time", "valid_from and test_from"),
    ],
)
def test_a_faulty_forecast_is_refused(keys, message):
    assert message in forecast(random_events(), keys, run=refusal)


@pytest.mark.parametrize(
    ("part", "array", "change", "message"),
    [
        ("nodes/3", "times", lambda values: values + 99 * DAY, "times run from"),
        (
            "relations/6",
            "edge_times",
            lambda values: values[[0, 0, 2]],
            "before that edge's source",
        ),
        ("relations/0", "edge_times", lambda values: values[::-1], "after a later time"),
        ("targets/0", "times", lambda values: values[::-1], "must rise by time"),
        ("targets/0", "example_rows", lambda values: values + 1, "its type has 2 nodes"),
    ],
)
def test_check_finds_damaged_times(shop, part, array, change, message):
    imported(shop)
    millrace("dataset", "check", "out")
    change(Imported(f"out/{part}").array(array)).tofile(f"out/{part}/{array}.bin")
    assert message in millrace("dataset", "check", "out", status=2).stderr


def test_check_finds_a_row_longer_than_max_degree(shop):
    path = imported(shop).relation("views").folder / "manifest.json"
    path.write_text(path.read_text().replace('"max_degree": 2', '"max_degree": 1'))
    assert (
        "2 neighbours, and the limit is 1" in millrace("dataset", "check", "out", status=2).stderr
    )


def test_a_draft_guesses_times_but_takes_no_date_of_birth():
    ids = range(1, 31)
    tables = {
        "users": "user_id,born,created_at\n" + "".join(f"{k},1990-01-01,2020-01-01\n" for k in ids),
        "shops": "shop_id,date\n1,\n" + "".join(f"{k},2020-01-01\n" for k in ids[1:]),
        "orders": "order_id,user_id,shop_id,shipped_at,order_date\n"
        + "".join(f"{k},{k},{k},2021-02-01,2021-01-{k:02}\n" for k in ids),
        "items": "item_id,order_id\n" + "".join(f"{k},{k}\n" for k in ids),
    }
    for name, text in tables.items():
        write(f"exports/{name}.csv", text)
    millrace("dataset", "schema", "exports", "--out", "s.yaml")
    data = imported("s.yaml")
    assert times_of(data, "users")[1] == micros("2020-01-01")
    assert times_of(data, "items")[9] == times_of(data, "orders")[9] == micros("2021-01-09")
    assert '# Check: "date" may be the time_column' in Path("s.yaml").read_text()
    assert "timed" not in data.types["shops"]


def test_a_draft_times_events_by_their_own_dates_and_makes_edges_of_those_with_an_outcome():
    ids = range(1, 29)
    tables = {
        "users": "user_id,signup_date\n" + "".join(f"{k},2020-01-01\n" for k in ids),
        "shops": "shop_id,last_audit\n" + "".join(f"{k},2020-01-01\n" for k in ids),
        "cancellations": "cancellation_id,user_id,cancel_date\n"
        + "".join(f"{k},{k},2022-01-{k:02}\n" for k in ids),
        "payments": "payment_id,user_id,shop_id,paid_ts,label\n"
        + "".join(f"{k + 100},{k},{k},{1_610_000_000 + k},{k % 2}\n" for k in ids),
    }
    for name, text in tables.items():
        write(f"exports/{name}.csv", text)
    millrace("dataset", "schema", "exports", "--out", "s.yaml")
    data = imported("s.yaml")
    assert times_of(data, "cancellations")[9] == micros("2022-01-09")
    assert times_of(data, "payments")[109] == 1_610_000_009_000_000
    assert data.target("label").manifest["hidden_columns"] == ["label"]
    assert 'known only from its "last_audit" on' in Path("s.yaml").read_text()


def test_formula_1s_events_give_the_labels_of_the_published_target(real):
    shutil.copy(real / "f1-targets/dnf.csv", ".")
    draft = millrace("dataset", "schema", real / "f1").stdout
    assert (draft.count("time_column"), draft.count("time_from: raceId")) == (1, 5)
    assert "time_column: [date, time]" in draft
    made = """for: drivers, from: results, label: "max(statusId <> 1)", within: 30d,
        valid_from: 2005-01-01, test_from: 2010-01-01"""
    targets = f"""targets:
      given: {{for: drivers, file: dnf.csv}}
      made: {{{made}}}
      alike: {{{made}, at: dnf.csv, active: all}}"""
    data = imported(write("f1.yaml", draft + targets))
    with Path("dnf.csv").open() as file:
        published = {
            (int(row["driverId"]), micros(row["date"])): (row["label"], row["split"])
            for row in csv.DictReader(file)
        }
    assert examples(data, "given") == examples(data, "alike") == published
    made = examples(data, "made")
    shared = made.keys() & published.keys()
    assert len(shared) > 0.9 * len(published)
    assert all(made[key] == published[key] for key in shared)
    millrace("dataset", "check", "out")


def test_bitcoins_ratings_give_a_target_on_their_sign(real):
    source = real / "bitcoin-otc/soc-sign-bitcoinotc.csv"
    flags = ["--time-column", "4", "--label-expression", "column3 < 0", "--accept", "shared-ids"]
    data = imported(source, *flags)
    ratings = np.loadtxt(source, delimiter=",")[:, 2]
    np.testing.assert_array_equal(data.target("label").array("label"), ratings < 0)
    assert data.target("label").manifest["hidden_columns"] == ["column3"]
    assert "edge_weight" not in data.relation("edges").manifest["arrays"]


@pytest.mark.parametrize(
    ("entries", "question", "answer"),
    [
        (
            "  notes: {file: notes.csv, references: {user: users}%s}",
            "Every example would see them all",
            "time_column: none",
        ),
        (
            "edges:\n  knows: {file: knows.csv, source: users, target: users%s}",
            "1 of the 2 edges are earlier than one of their ends",
            "accept: [early-edges]",
        ),
        (
            "targets:\n  left: {for: users, file: left.csv%s}",
            '"snapshot" of',
            "time_column: snapshot",
        ),
        (
            "edges:\n  quit: {file: quit.csv, source: users, target: users%s}",
            '"quit_on" of quit.csv may hold its rows\' times',
            "time_column: quit_on",
        ),
        (
            "  plans: {}\n  ends: {file: ends.csv, references: {plan: plans}%s}",
            '"end_ts" of ends.csv may hold its rows\' times',
            "time_column: none",
        ),
    ],
)
def test_what_would_show_the_future_unawares_is_a_question(entries, question, answer):
    write("users.csv", "id,time,boss\n1,2024-01-01,2\n2,2024-03-01,1\n")
    write("notes.csv", "id,user\n1,1\n2,2\n")
    write("knows.csv", "source,target,time\n1,2,2024-02-01\n2,1,2024-04-01\n")
    write("quit.csv", "source,target,quit_on\n1,2,2024-05-01\n2,1,2024-06-01\n")
    write("ends.csv", "id,plan,expires,end_ts\n1,a,2030-01-01,1717000000\n2,b,,1718000000\n")
    write("left.csv", "id,snapshot,label\n1,2024-05-01,0\n2,2024-06-01,1\n")
    schema = "nodes:\n  users: {file: users.csv, references: {boss: users}}\n" + entries + "\n"
    asked = millrace("dataset", "import", write("s.yaml", schema % ""), "out", status=2).stderr
    assert question in asked
    millrace("dataset", "import", write("s.yaml", schema % f", {answer}"), "out")
