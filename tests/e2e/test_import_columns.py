"""A table's columns as they are: numbers, categories, booleans, dates, text and missing values."""

import csv
import json
import re
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import ROOT, millrace
from imports import Imported, code, imported, refusal, write

EVE = datetime(2024, 12, 31, tzinfo=UTC).timestamp()
AFTERNOON = EVE + 13.5 * 3600


def table(name="nodes", ids=None, **columns):
    """Writes the table and a graph of its nodes, and returns the arguments that import them."""
    ids = ids or range(len(next(iter(columns.values()))))
    write("edges", "".join(f"{node} {node}\n" for node in ids))
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([["id", *columns], *zip(ids, *columns.values(), strict=True)])
    return ["edges", "--features", name]


def column(cells, *flags):
    """Its kind and values. Beside a category, even plain numbers go to columns.bin."""
    result = imported(*table(x=cells, other=["a"] * len(cells)), *flags)
    return result.kinds["x"], result.columns["x"]


def raw_table():
    return table(
        ids=range(24),
        amount=["1200.5", "", "NA", "3e12"] * 6,
        plan=["Pro", "free", "FREE", ""] * 6,
        active=["TRUE", "false", "null", "True"] * 6,
        joined=["2024-12-31", "NaT", "2024-12-31T13:30:00", "1970-01-01"] * 6,
        zip=["02134", "90210", "90210", "N/A"] * 6,
        note=[f"call {node}\nback" for node in range(24)],
        unused=[""] * 24,
        vector=["[1, 2]", "", "[3, nan]", "[5, 6]"] * 6,
        label=["x", "y"] * 12,
    )


def test_a_raw_table_imports_with_no_flag():
    result = imported(*raw_table())
    assert (result.manifest["format_version"], result.manifest["requires"]) == (2, ["columns"])
    assert result.manifest["features"] == [
        {"name": "amount", "kind": "number", "missing": 12},
        {"name": "plan", "kind": "category", "missing": 6, "categories": ["FREE", "Pro"]},
        {"name": "active", "kind": "boolean", "missing": 6},
        {"name": "joined", "kind": "date", "missing": 6},
        {"name": "zip", "kind": "category", "missing": 6, "categories": ["90210", "02134"]},
        {"name": "note", "kind": "text", "missing": 0},
        {"name": "unused", "kind": "number", "missing": 24},
        {"name": "vector", "width": 2, "missing": 18},
    ]
    assert {name: values[:4] for name, values in result.columns.items()} == {
        "amount": [1200.5, None, None, 3e12],
        "plan": [code("pro"), code("free"), code("free"), None],
        "active": [1, 0, None, 1],
        "joined": [EVE, None, AFTERNOON, 0],
        "zip": [code("02134"), code("90210"), code("90210"), None],
        "note": [code(f"call {node}\nback") for node in range(4)],
        "unused": [None] * 4,
    }
    np.testing.assert_equal(result.array("feat")[:3], [[1, 2], [np.nan] * 2, [3, np.nan]])
    shown = millrace("dataset", "check", "out").stdout
    for line in ('"amount" +number; 12 missing', '"plan" +category, 2', '"note" +free text, left'):
        assert re.search(line, shown)
    joined = {"name": "joined", "kind": "date", "width": 1, "missing": 6}
    assert result.summary["columns"][3] == joined


@pytest.mark.parametrize(
    ("cells", "flags", "stays"),
    [
        (["0.123456789", "-3", "true"], [], True),
        (["0.5", "", "7"], ["--fill", 0], True),
        (["1700000001", "1600000000"], [], False),
        (["100000.001", "100000.002"], [], False),
        (["1e39", "0"], [], False),
        (["0.1", "60000"], ["--feature-dtype", "f16"], True),
        (["0.1", "70000"], ["--feature-dtype", "f16"], False),
        (["2049", "2051"], ["--feature-dtype", "f16"], False),
    ],
)
def test_numbers_stay_in_gnnlabs_layout_if_its_type_holds_them(cells, flags, stays):
    result = imported(*table(x=cells), *flags)
    assert result.manifest["format_version"] == (1 if stays else 2)
    assert (Path("out/feat.bin").exists(), Path("out/columns.bin").exists()) == (stays, not stays)
    assert stays or result.columns["x"] == list(map(float, cells))


def test_dates_are_read_as_programs_and_spreadsheets_write_them():
    days = "2024-12-31|2024/12/31|31 Dec 2024|Dec 31, 2024|31-DEC-24|Tuesday, December 31st, 2024"
    times = (
        "2024-12-31 13:30|2024-12-31T13:30:00.000Z|2024-12-31T19:00:00+05:30|20241231T133000Z|"
        "2024-12-31 08:30:00-0500|Dec 31, 2024, 1:30\u202fPM|Tue, 31 Dec 2024 13:30:00 GMT|"
        "Tue Dec 31 13:30:00 2024|Tue Dec 31 14:30:00 CET 2024|Tue Dec 31 13:30:00 +0000 2024|"
        "2024-12-31 08:30:00 EST|2024-12-31 13:30:00 +0000 UTC|31/Dec/2024:14:30:00 +0100|"
        "Tue Dec 31 2024 14:30:00 GMT+0100 (Central European Time)"
    )
    assert column(days.split("|")) == ("date", [EVE] * 6)
    assert column(times.split("|")) == ("date", [AFTERNOON] * 14)
    first = EVE - 30 * 86400
    assert column(["01/12/2024", "31.12.2024 13:30"])[1] == [first, AFTERNOON]
    assert column(["12/1/24 12:00 AM", "12/31/24 1:30:00 pm"])[1] == [first, AFTERNOON]
    assert column(["1.2.10", "1.2.11"])[0] == "category"


def test_dates_that_could_be_day_or_month_first_are_a_question():
    cells = ["01/01/2024", "01/12/2024"]
    assert re.search(r'line 3: "x" holds "01/12/2024".*\n.*--date-order', refusal(*table(x=cells)))
    assert column(cells, "--date-order", "dmy")[1][1] == EVE - 30 * 86400
    assert column(cells, "--date-order", "mdy")[1][1] == EVE - 354 * 86400


def test_years_of_two_digits_are_told_from_days_by_how_few_they_are():
    december = [EVE - (31 - day) * 86400 for day in range(1, 32)]
    assert column([f"{day:02}/12/24" for day in range(1, 32)])[1] == december
    assert column([f"24/12/{day:02}" for day in range(1, 32)])[1] == december
    assert "day first or year first" in refusal(*table(x=["30/12/24", "31/12/24"]))
    many_years = [f"{day:02}/12/{32 - day:02}" for day in range(1, 32)]
    assert "day first or year first" in refusal(*table(x=many_years))


@pytest.mark.parametrize(
    ("cells", "flags", "values"),
    [
        (["$1,200.50", "($45.00)", "-$3", "7", "-"], [], [1200.5, -45, -3, 7, None]),
        (["1.200,50 €", "3,5", "1 000"], [], [1200.5, 3.5, 1000]),
        (["1,200", "12,00,000"], [], [1200, 1200000]),
        (["$1,200", "$30"], [], [1200, 30]),
        (["1,200", "30"], ["--decimal-mark", "point"], [1200, 30]),
        (["1,200", "30"], ["--decimal-mark", "comma"], [1.2, 30]),
        (["12.5%", "?"], [], [0.125, None]),
        (["USD 1,200.50", "-3 USD"], [], [1200.5, -3]),
        (["1.200.000", "1.200", "950"], [], [1200000, 1200, 950]),
        (["1.200", "950", "30"], ["--decimal-mark", "comma"], [1200, 950, 30]),
        (["1.200", "0", "0"], [], [1.2, 0, 0]),
        (["09:05", "13:30:15.5", "100:00:00"], [], [32700, 48615.5, 360000]),
        (["1:26.5", "1:00:02"], [], [86.5, 3602]),
        (["12:30 AM", "1:00 pm", "12:00:01 PM"], [], [1800, 46800, 43201]),
        (["3 days 01:00:00", "-1 days +23:00:00"], [], [262800, -3600]),
        (["0", "0.5", "45%"], [], [0, 0.5, 0.45]),
        (["1.5", "Unknown", "#DIV/0!", "N.A.", "\u2014"], [], [1.5, None, None, None, None]),
        (["1.5", "never", "-999.0"], ["--missing=never,-999"], [1.5, None, None]),
    ],
)
def test_amounts_are_numbers(cells, flags, values):
    assert column(cells, *flags) == ("number", values)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*range(50), "1O"], 'line 52: "x" holds "1O", and 50 of its 51 values are numbers'),
        ([*range(0, 500, 10), *["never"] * 70], '--missing="never"'),
        (["45%", "45"], 'line 3.*"45", whose unit is unclear beside "45%"'),
        (["59:30", "1:02:10"], 'line 2.*"59:30", whose unit is unclear'),
        (["1:26", "1:26.5"], 'line 2.*"1:26", whose unit is unclear'),
        (["1.200", "950", "30"], '"1.200" beside whole numbers.*\n.*--decimal-mark comma if'),
        (["1.200 €", "30 €"], "line 2.*point could mark.*\n.*--decimal-mark comma if"),
        (["2024-01-31", "2024-02-30", "2024-03-01"], 'line 3: "x" holds "2024-02-30", .* dates'),
        (["31/12/2024", "12/31/2024"], "line 3.*cannot be day first.*line 2"),
        (["1,200", "30"], "line 2.*thousands or decimals"),
        (["1.5", "2.5", "3,5"], "line 4.*\n.*--decimal-mark"),
        (["$5", "€5"], r"in \$ and in €"),
        (["1", "-inf"], "line 3.*infinite"),
    ],
)
def test_a_doubtful_cell_among_numbers_or_dates_is_named(cells, message):
    assert re.search(message, refusal(*table(x=cells)))


def test_numbers_are_categories_if_the_user_says_so_or_they_stand_beside_such_words():
    assert column(["7", "7.0", "NA"], "--categories", "x") == ("category", [code("7")] * 2 + [None])
    assert column(["0", "1", "2", "3+"] * 5)[1][2:4] == [code("2"), code("3+")]
    assert column(["EU", "NA", "None"])[1] == [code("eu"), code("na"), code("none")]


def test_strings_that_only_resemble_numbers_are_categories():
    for cells in (
        ["CAD100", "CAD200"],
        ["16:9", "4:3"],
        ["10.100.100.200"] * 2 + ["10.0.0.1"],
        ["1.2", "1.3"] * 2 + ["1.2.3"] * 3,
        ["90210", "10001"] * 30 + ["90210-1234"] * 3,
    ):
        assert column(cells) == ("category", [code(cell.lower()) for cell in cells])
    assert column(["a", "Unknown"])[1] == [code("a"), code("unknown")]


def test_days_hours_and_percentiles_may_name_columns_of_numbers():
    columns = {"2024-12-31": [1, 2], "13:30": [3, 4], "50%": [5, 6]}
    result = imported(*table(ids=["a", "b"], **columns), "--header", "no")
    assert [entry["name"] for entry in result.manifest["features"]] == list(columns)
    assert result.features == {"a": [1, 3, 5], "b": [2, 4, 6]}


def test_a_column_may_have_another_decimal_mark_than_its_table():
    result = imported(*table(score=["0.75", "0.5"], price=["1.200,50", "3,5"], plan=["a", "b"]))
    assert (result.columns["score"], result.columns["price"]) == ([0.75, 0.5], [1200.5, 3.5])


def test_numbers_that_are_named_like_ids_are_categories():
    kinds = imported(*table(branch_id=[3, 17, 3], PAID=[5, 90, 0])).kinds
    assert kinds == {"branch_id": "category", "PAID": "number"}


def test_many_words_among_numbers_are_a_question_unless_they_are_part_numbers():
    numbers = [str(100 * k) for k in range(12)]
    assert "--missing=" in refusal(*table(x=numbers + ["pending", "<5", "n/d"] * 3))
    assert column((numbers + ["PC 17599", "A/5 21171", "C85"] * 3) * 2)[0] == "category"


def test_numbers_with_one_unit_are_numbers():
    assert column(["1 year", "12 years", "2.5years", "NA"]) == ("number", [1, 12, 2.5, None])
    assert column(["1 month", "1 year"])[0] == "category"
    assert "in kg and in lb" in refusal(*table(x=["1.5 kg", "3 lbs"]))


def test_a_node_named_total_is_no_row_of_totals():
    write("nodes", "id,size\nShell,3\nBP,2\nTotal,5\n")
    result = imported(write("edges", "from,to\nShell,BP\nBP,Total\n"), "--features", "nodes")
    assert result.features["Total"] == [5]


def test_the_last_rows_count_as_much_as_the_first():
    rows = 3000
    result = imported(
        *table(
            gap=[1] * rows + [""],
            zip=[90210] * rows + ["02134"],
            word=[""] * rows + ["a"],
            day=["01/12/2024"] * rows + ["31/12/2024"],
            vector=[""] * rows + ["[1, 2]"],
        )
    )
    assert list(result.kinds.values()) == ["number", "category", "category", "date"]
    assert (result.columns["gap"][-2:], result.columns["day"][0]) == ([1, None], EVE - 30 * 86400)
    assert result.features[rows] == [1, 2]


def test_a_list_without_brackets_is_several_features():
    assert imported(*table(x=["0,1,0", "1,0,0"])).features == {0: [0, 1, 0], 1: [1, 0, 0]}


def test_parquets_types_are_read():
    moment = datetime.fromtimestamp(AFTERNOON, UTC)
    typed = {
        "date32": (pa.array([date(2024, 12, 31), None]), "date", EVE),
        "date64": (pa.array([date(1969, 12, 31), None], pa.date64()), "date", -86400),
        "price": (pa.array([Decimal("1200.500"), None]), "number", 1200.5),
        "wide": (pa.array([Decimal("0.25"), None], pa.decimal256(50, 2)), "number", 0.25),
        "wait": (pa.array([timedelta(minutes=2), None]), "number", 120),
        "flag": (pa.array([True, None]), "boolean", 1),
        "city": (pa.array(["Oslo", None]).dictionary_encode(), "category", code("oslo")),
        "level": (pa.array(["3", None]).dictionary_encode(), "category", code("3")),
        "tags": (pa.array([["a"], None]), "category", code("['a']")),
        "nothing": (pa.nulls(2), "number", None),
        "early": (pa.array([-1500, None], pa.timestamp("ms")), "date", -1.5),
    }
    for unit, zone in {"s": None, "ms": "UTC", "us": "+05:30", "ns": None}.items():
        typed[unit] = (pa.array([moment, None], pa.timestamp(unit, zone)), "date", AFTERNOON)
    pq.write_table(pa.table({"id": [0, 1]} | {name: it[0] for name, it in typed.items()}), "nodes")
    result = imported(write("edges", "0 1\n"), "--features", "nodes")
    assert result.kinds == {name: kind for name, (_, kind, _) in typed.items()}
    assert result.columns == {name: [value, None] for name, (_, _, value) in typed.items()}


def test_many_distinct_strings_are_not_held_and_their_order_changes_nothing():
    rows = 1_000_000
    names = np.char.add(
        "a rather long name, as of a shop or a street: ", np.arange(rows).astype("U")
    )
    shops = np.where(np.arange(rows) % 5 > 1, names, np.where(np.arange(rows) % 15, "Aldi", "Lidl"))
    nodes = pa.table({"id": np.arange(rows), "name": names, "shop": shops})
    pq.write_table(nodes, "nodes")
    pq.write_table(nodes.take(np.arange(rows)[::-1]), "reversed", row_group_size=100_000)
    flags = [write("edges", "0 1\n"), "--nodes", rows, "--memory-limit", "128M", "--features"]
    measure = [sys.executable, ROOT / "bench/peak_memory.py"]
    done = millrace("dataset", "import", flags[0], "first", *flags[1:], "nodes", wrapper=measure)
    assert int(done.stderr.split()[-1]) < 128e6
    manifest = Imported("first").manifest
    assert manifest["features"] == [
        {"name": "name", "kind": "text", "missing": 0},
        {"name": "shop", "kind": "category", "missing": 0, "categories": ["Aldi", "Lidl"]},
    ]
    assert imported(*flags, "reversed").manifest == manifest


def test_nan_in_an_array_and_a_node_without_a_row_are_missing_values():
    np.save("x.npy", [[1, np.nan], [3, 4]])
    result = imported(write("edges", "0 1\n"), "--features", "x.npy")
    assert result.manifest["features"] == [{"name": None, "width": 2, "missing": 1}]
    assert (result.manifest["requires"], np.isnan(result.features[0][1])) == (["columns"], True)
    flags = ["edges", "--features", write("nodes", "id,a,b\n1,5,x\n")]
    assert imported(*flags).columns == {"a": [None, 5], "b": [None, code("x")]}
    filled = imported(*flags, "--fill", -1)
    assert (filled.columns["a"], filled.columns["b"][0], filled.manifest["fill"]) == (
        [0, 5],
        None,
        -1,
    )


@pytest.mark.parametrize(
    "files",
    ["--features a x.npy b", "--features a,x.npy,b", "--features a --features x.npy --features b"],
)
def test_several_files_of_features_are_joined(files):
    write("a", "id,p,v\n1,2,[3]\n0,0,[1]\n")
    np.save("x.npy", [[4, 5], [6, 7]])
    write("b", "node,city,size,label,junk\n0,Oslo,,x,1\n1,Rome,8,y,2\n")
    result = imported(
        write("edges", "0 1\n"), *files.split(), "--drop-columns", "junk", "--first-id", 0
    )
    assert result.features == {0: [0, 1, 4, 5], 1: [2, 3, 6, 7]}
    assert result.columns == {"city": [code("oslo"), code("rome")], "size": [None, 8]}
    assert result.labels == {0: "x", 1: "y"}


def test_tables_are_joined_by_id_and_may_not_share_a_name():
    write("edges", "1 2\n2 3\n")
    write("a", "id,p,q\n2,x,5\n1,y,6\n")
    write("b", "id,r\n3,7\n2,8\n")
    millrace("dataset", "import", "--features", "a", "edges", "--features", "b", "out", "--json")
    expected = {"p": [code("y"), code("x"), None], "q": [6, 5, None], "r": [None, 8, 7]}
    assert Imported("out").columns == expected
    twin = write("c", "id,Q\n1,1\n")
    assert 'a and c both have a column named "Q"' in refusal("edges", "--features", "a", twin)
    assert "no table" in refusal("edges", "--features", "a", "b", "--one-hot", 2)


def test_importing_or_converting_a_raw_dataset_loses_nothing():
    imported(*raw_table())
    first = Imported(Path("out").rename("first"))
    assert imported("first").manifest == first.manifest
    millrace("dataset", "convert", "first", "half")
    half = Imported("half")
    assert (half.columns, half.manifest["features"]) == (first.columns, first.manifest["features"])
    np.testing.assert_equal(half.array("feat"), first.array("feat").astype("f2"))
    millrace("dataset", "check", "half")
    millrace("dataset", "convert", "first", "filled", "--fill", 9)
    filled = Imported("filled")
    assert (filled.columns["amount"][1], filled.columns["joined"][1]) == (9, None)
    assert (filled.features[1], filled.manifest["cells_filled"]) == ([9, 9], 60)


@pytest.mark.parametrize(("name", "dtype"), [("feat.bin", "f4"), ("columns.bin", "f8")])
def test_check_finds_an_infinity_among_missing_values(name, dtype):
    imported(*raw_table())
    values = np.fromfile(f"out/{name}", dtype).reshape(24, -1)
    values[5, 1] = np.inf
    values.tofile(f"out/{name}")
    found = json.loads(millrace("dataset", "check", "out", "--json", status=2).stdout)["error"]
    assert f"{name} holds an infinity at row 5, column 1" in found
