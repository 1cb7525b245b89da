"""The vectorized conversions agree with the conversion of single cells, and rows keep their numbers."""

import csv
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.errors import InputError
from streamer.readers.input_file import InputFile
from streamer.readers.tabular import table_reader
from streamer.readers.tabular.arrow_column import ArrowColumn
from streamer.readers.tabular.cell_parsing import to_number, to_time
from streamer.readers.tabular.table import concatenate_tables
from streamer.readers.tabular.table_reader import read_chunks, read_table


def read_text(text):
    errors = []
    with InputFile("in.csv", errors.append, text.encode()) as file:
        return concatenate_tables(file.name, read_chunks(file)), errors


@given(st.lists(st.text("0129.,-+e n", max_size=6) | st.floats().map(repr), min_size=1), st.sampled_from(".,"))
@settings(derandomize=True, max_examples=200, deadline=None)
def test_simple_numbers_equal_those_of_single_cells(cells, decimal_separator):
    numbers, remaining_rows = ArrowColumn.from_text(cells).parse_simple_numbers(decimal_separator)
    for row in set(range(len(cells))) - set(remaining_rows):
        np.testing.assert_equal(numbers[row], to_number(cells[row], decimal_separator))


@pytest.mark.parametrize("cell", ["2024-03-14", "2024-03-14 10:00:05.25", "2024-03-14T10:00:05+05:30"])
def test_iso_times_equal_those_of_single_cells(cell):
    np.testing.assert_equal(ArrowColumn.from_text([cell, ""]).parse_iso_times(), [to_time(cell), np.nan])


@pytest.mark.parametrize("chunk_characters", [8, 40, 1 << 20])
@pytest.mark.parametrize("row_end", ["\n", ",\n"])
def test_irregular_rows_keep_their_order_and_numbers(monkeypatch, chunk_characters, row_end):
    monkeypatch.setattr(table_reader, "CHUNK_CHARACTERS", chunk_characters)
    rows = ["1,x,1", "", "# note", "3,y", "a, b, c", "4,z,4,5", ",,", '5, "p,q",5', "6,w,6"]
    table, errors = read_text('a,b,c\n2,"two\nlines",2\n' + "".join(row + row_end for row in rows))
    assert table.rows.tolist() == [2, 4, 7, 11, 12]
    assert table.get_text("b") == ["two\nlines", "x", "y", "p,q", "w"]
    np.testing.assert_equal(table.parse_numbers("c"), [2, 1, np.nan, 5, 6])
    assert [error.rpartition(":")[0] for error in errors] == ["in.csv: row 9"]


def test_an_overlong_row_that_starts_like_the_header_is_reported():
    assert "row 3: 3 cells under a header of 2" in read_text("a,b\n1,2\na,b,3\n4,5\n")[1][0]


def test_an_invalid_cell_below_a_multiline_cell_has_its_row(tmp_path):
    with (path := tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([["a", "b"], [1, "x\ny\nz"], ["one", "w"], [3, "v"]])
    with pytest.raises(InputError, match="row 5, column 'a': 'one' is not a number"):
        read_table(path).parse_numbers("a")


def test_parquet_types_are_read_as_numbers_times_and_text(tmp_path):
    start = datetime(2024, 3, 14, 10, 0, 5, tzinfo=UTC)
    columns = {
        "id": pa.array([2**60 + 1, None]),
        "stamp": pa.array([start, None], pa.timestamp("ns", "Asia/Tokyo")),
        "day": pa.array([date(1970, 1, 2), None]),
        "elapsed": pa.array([timedelta(seconds=1.5), None]),
        "price": pa.array([Decimal("1.234"), None]),
        "flag": pa.array([True, None]),
        "gps": pa.array([{"fix": 3}, None]),
        "name": pa.array([b"x", None]),
        "empty": pa.nulls(2),
    }
    pq.write_table(pa.table(columns), path := tmp_path / "in.parquet", row_group_size=1)
    table = read_table(path)
    assert [table.get_text(name) for name in ("id", "flag", "name", "empty")] == [
        [first, None] for first in (str(2**60 + 1), "true", "x", None)
    ]
    for name, seconds in {"stamp": start.timestamp(), "day": 86_400, "elapsed": 1.5}.items():
        np.testing.assert_equal(table.parse_times(name), [seconds, np.nan])
    for name, number in {"price": 1.234, "flag": 1, "gps.fix": 3, "empty": np.nan}.items():
        np.testing.assert_equal(table.parse_numbers(name), [number, np.nan])


def test_a_truncated_parquet_file_is_named(tmp_path):
    pq.write_table(pa.table({"a": range(1000)}), path := tmp_path / "in.parquet")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"in\.parquet: not a readable Parquet file"):
        read_table(path)


def test_a_csv_header_may_start_with_the_parquet_signature():
    assert read_text("PAR1\n7\n")[0].columns == read_text("PAR1,\n7,\n")[0].columns == {"PAR1": ["7"]}
