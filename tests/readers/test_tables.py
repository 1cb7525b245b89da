import csv
import gzip
import io
import json
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.errors import InputError
from streamer.readers.input_file import InputFile
from streamer.readers.tabular import table_reader
from streamer.readers.tabular.cell_parsing import to_number, to_time
from streamer.readers.tabular.table_reader import read_chunks, read_table

CLEAN = "name,range,score\nGië,1200.5,3\nb,,4\nc,-7.25,1080\n"


@pytest.fixture
def table(tmp_path):
    def read(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path)

    return read


def create_workbook(*rows):
    workbook, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        workbook.active.append(row)
    workbook.save(saved)
    return saved.getvalue()


ROWS = [["Gië", 1200.5, 3], ["b", None, 4], ["c", -7.25, 1080]]
OBJECTS = [dict(zip(["name", "range", "score"], row, strict=True)) for row in ROWS]
SAME = {
    "clean": CLEAN,
    "gzipped": gzip.compress(CLEAN.encode()),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decimal commas": "name;range;score\nGië;1.200,5;3\nb;;4\nc;-7,25;1.080\n",
    "quoted thousands": 'name,range,score\nGië,"1,200.5",3\nb,n/a,4\nc,\N{MINUS SIGN}7.25,"1,080"',
    "title": "Trial 7,,\n,,\n" + CLEAN,
    "short title": "Trial 7\nExported:,2024-01-01\n\n" + CLEAN,
    "comments": "# from the lab\nsep=,\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "groups above": "Who,What,\n" + CLEAN,
    "units below": CLEAN.replace("score\n", "score\n,m,-\n"),
    "empty rows": CLEAN.replace("\nb", "\n\n  \n,,\nb") + ",,\n\n",
    "capitals and spaces": "NAME , Range, SCORE\n Gië , 1200.5, 3\nb, N/A, 4\nc, -7.25, 1080\n",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,1193.25,1087\n",
    "totals without a label": CLEAN + ",1193.25,1087\n",
    "totals and a note": CLEAN + "Sum:,,1087\nMean,596.6,362.3\n\nSource: the lab,,\n",
    "joined files": CLEAN.replace("\nc", "\nname,range,score\nc"),
    "xlsx": create_workbook(["Trial 7"], [], ["name", "range", "score"], *ROWS, ["Total", 1193.25, 1087]),
    "json lines": "".join(json.dumps(row) + "\n" for row in OBJECTS),
    "json list": json.dumps(OBJECTS, indent=2),
}


@pytest.mark.parametrize("form", SAME)
def test_a_table_as_people_save_it_gives_the_clean_result(table, form):
    read = table(SAME[form])
    assert len(read.names) == 3
    assert read.get_text("name") == ["Gië", "b", "c"]
    np.testing.assert_array_equal(read.parse_numbers("range"), [1200.5, np.nan, -7.25])
    assert read.parse_numbers("score").tolist() == [3, 4, 1080]
    assert [read.is_numeric(name) for name in read.names] == [False, True, True]


@pytest.mark.parametrize("word", ["Bémä-Boçvâdä", "👩\u200d🎨 ✅", "无人机", "Самолёт"])
def test_utf_8_is_never_taken_for_another_encoding(table, word):
    assert table("t,label\n" + f"1,{word}\n" * 30).get_text("label") == [word] * 30


def test_a_judgement_matrix_has_fractions_and_an_empty_corner(table):
    read = table(",Cost,Total\nCost,1,1/3\nTotal,3,1\n")
    assert read.names == ["column 1", "Cost", "Total"]
    assert read.parse_numbers("total").tolist() == [1 / 3, 1]


def test_categories_that_sound_like_totals_or_truths_are_data(table):
    assert table("loss,n\ntotal,1\npartial,5\ntotal,2\n").get_text("loss") == ["total", "partial", "total"]
    assert table("n,grade\n1,good\n2,average\n").get_text("grade") == ["good", "average"]
    assert table("a,b\nT,none\nF,no\n").columns == {"a": ["T", "F"], "b": ["none", "no"]}


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("grade,n\npoor,1\ngood,2\naverage,7\n", 3),
        ("a,b,label\n1,0,x\n0,1,y\n1,1,x\n2,2,\n", 4),
        ("a,b,c\n1,1,5\n0,1,6\n,2,3\n", 3),
        ("a,b,c,d,e\n1,1,0,0,1\n0,0,1,0,0\n,1,1,0,1\n", 3),
        ("name,n\na,1\nb,2\nTotal,3\n", 2),
        ("name,w,n\na,0.333,4\nb,0.666,9\nTotal,1,\n", 2),
        ("name,x,y\na,1,4\nb,2,9\nc,2,9\nMean,1.7,7.3\n", 3),
        ("name,n\n" + "a,1\n" * 100_000 + "Total,100000\n", 100_000),
    ],
    ids=range(8),
)
def test_a_last_row_is_left_out_only_if_it_proves_to_be_totals(table, content, rows):
    assert len(table(content)) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\nabout 3,4\n", r"row 3, column 'a': 'about 3' is not a number"),
        ("Title\n\na,b\n\n1,2\ninf,4\n", r"row 6, column 'a': 'inf' is not a finite"),
        ("a;b\n1,234;2\n", r"row 2, column 'a': '1,234' may have a decimal mark or a thousands mark"),
        ("a,b\n1,2\n3,4,5\n1,2\n", "row 3: 3 cells under a header of 2"),
        ("a,b,c\n1,2,3\n4,5", "row 3: the file is cut short"),
        ("grade,a\npoor,1\ngood,3\naverage,2\n", "row 4: this may be data or a row of totals"),
        ("loss,a\nnone,1\npartial,5\ntotal,2\n", "row 4: this may be data or a row of totals"),
        ("a,b,c\n5,1,0\n5,1,2\n,2,2\n", "row 4: this may be data or a row of totals"),
        ("name,a\n" + "x,1\n" * 60 + "Total,1\n", "row 62: this may be data or a row of totals"),
        ("a,a\n1,2\n", "columns 1 and 2 are both 'a'"),
        ("1.5,2.5\n3.5,4.5\n", "row 1 holds data where the header should be"),
        ("ab,b\n1,2\n", "unknown column 'a'; did you mean 'ab'"),
        ("a,b\n", "no rows of data"),
        ("", "the file is empty"),
        (bytes(range(256)) * 40 + bytes(500), "not a table|no rows|cells under"),
        (b"PK\x03\x04 broken", "not a readable spreadsheet"),
        (create_workbook(["a", "b"], [datetime(2024, 1, 3), 1]), "row 2, column 'a'.* is a date"),
        ('{"a": 1}\n{"a": \n{"a": 3}\n', "line 2"),
        ('{"a": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_fault_is_named_with_its_place(table, content, message):
    with pytest.raises(InputError, match=message):
        table(content).parse_numbers("a")


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-14T10:00:05Z",
        "2024-03-14 15:30:05+05:30",
        "2024/03/14 10:00:05",
        "14.03.2024 10:00:05",
        "14/03/2024 10:00:05",
        "3/14/2024 10:00:05 AM",
        "14 Mar 2024 10:00:05 UTC",
        "1710410405",
        1710410405000,
        "1710410405000000",
        datetime(2024, 3, 14, 10, 0, 5),
    ],
)
def test_spellings_of_one_time(cell):
    assert to_time(cell) == 1710410405


def test_the_order_of_day_and_month_comes_from_the_column(table):
    assert table("t,v\n01/03/2024,1\n14/03/2024,2\n").parse_times("t").tolist() == [1709251200, 1710374400]
    with pytest.raises(InputError, match=r"row 2, column 't'.*the day or the month"):
        table("t,v\n01/03/2024,1\n02/03/2024,2\n").parse_times("t")


@given(st.floats(-1e12, 1e12).map(lambda number: round(number, 2)), st.sampled_from([",.", ".,", " ,", "'."]))
@settings(derandomize=True, deadline=None)
def test_grouped_numbers_read_back(number, marks):
    assert to_number(f"{number:,.2f}".translate(str.maketrans(",.", marks)), decimal_separator=None) == number


@given(st.lists(st.lists(st.text('ab1 ,;"\n', max_size=5), min_size=2, max_size=2), min_size=1, max_size=30))
@settings(derandomize=True, max_examples=60, deadline=None)
def test_chunks_of_any_size_give_what_the_csv_module_wrote(tmp_path_factory, rows):
    rows = [[f"r{index}", *(f"x{cell}" for cell in row)] for index, row in enumerate(rows)]
    path = tmp_path_factory.getbasetemp() / "random.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["id", "first", "second"], *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table_reader, "CHUNK_CHARACTERS", 16)
        assert [list(row) for row in zip(*read_table(path).columns.values(), strict=True)] == rows


@pytest.mark.parametrize("cell", ["x;\n;", "x;1\n;", "a\tb\nc\td\ne\tf"])
def test_lines_of_a_quoted_cell_do_not_decide_the_separator(tmp_path, cell):
    path = tmp_path / "notes.csv"
    path.write_text(f'id,note\nr0,"{cell}"\n')
    assert read_table(path).columns == {"id": ["r0"], "note": [cell]}


@pytest.mark.parametrize("bad", ['"x,2', 'x,"2'])
def test_a_quote_that_is_not_closed_spoils_only_its_row(tmp_path, bad):
    path, errors = tmp_path / "quote.csv", []
    path.write_text(f"a,b\nw,1\n{bad}\ny,3\nz,4\n")
    with InputFile(path, errors.append) as file:
        assert [chunk.get_text("a") for chunk in read_chunks(file)] == [["w", "y", "z"]]
    assert errors == [f"{path}: row 3: a quote is not closed; close or remove it"]


def test_real_tracks_match_pandas(data):
    actual, expected = read_table(data / "aircraft_mission.csv.gz"), pd.read_csv(data / "aircraft_mission.csv.gz")
    assert actual.get_text("label") == expected["label"].tolist()
    assert actual.rows[-1] == len(expected) + 1
    for name in expected.select_dtypes("number"):
        np.testing.assert_allclose(actual.parse_numbers(name), expected[name], rtol=1e-14)


def test_a_gzip_file_that_is_cut_gives_its_whole_rows(tmp_path):
    path, errors = tmp_path / "cut.csv.gz", []
    path.write_bytes(gzip.compress(("a,b\n" + "".join(f"{n},{n}77\n" for n in range(5000))).encode())[:9000])
    with InputFile(path, errors.append) as file:
        (chunk,) = read_chunks(file)
    assert len(chunk) > 1000
    assert (chunk.parse_numbers("b") == chunk.parse_numbers("a") * 100 + 77).all()
    assert "cut short" in errors[-1]
