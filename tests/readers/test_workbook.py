"""A workbook's memory is bounded by its size."""

import sys
import zipfile

import openpyxl
import pytest

from streamer.errors import InputError
from streamer.readers.tabular.table_reader import read_table

requires_memory_limit = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")


def write_xlsx(path, cells):
    workbook = openpyxl.Workbook()
    for reference, value in cells.items():
        workbook.active[reference] = value
    workbook.save(path)
    return path


@requires_memory_limit
@pytest.mark.parametrize("stray_cell", ["CQ1048576", "XFD1048576", "XFD5000"])
def test_xlsx_with_a_distant_cell_is_rejected_with_that_cell(tmp_path, stray_cell):
    path = write_xlsx(tmp_path / "a.xlsx", {"A1": "t", "B1": "speed", "A2": 1, "B2": 2, stray_cell: "x"})
    with pytest.raises(InputError, match=f"extends to cell {stray_cell}, .* delete stray cells"):
        read_table(path)


@requires_memory_limit
def test_ods_with_a_distant_cell_is_rejected(tmp_path):
    cell = '<table:table-cell office:value-type="float" office:value="1"/>'
    rows = (
        f"<table:table-row>{cell}</table:table-row>"
        '<table:table-row table:number-rows-repeated="1048574"><table:table-cell/></table:table-row>'
        f'<table:table-row><table:table-cell table:number-columns-repeated="94"/>{cell}</table:table-row>'
    )
    with zipfile.ZipFile(path := tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<document><table:table table:name="a">{rows}</table:table></document>')
    with pytest.raises(InputError, match="delete stray cells"):
        read_table(path)


def test_rows_have_their_numbers_in_the_sheet(tmp_path):
    cells = {"C200": "t", "D200": "speed", "C201": 0, "D201": 0, "C900000": 2, "D900000": 3}
    table = read_table(write_xlsx(tmp_path / "a.xlsx", cells))
    assert (table.columns, table.rows.tolist()) == ({"t": [0, 2], "speed": [0, 3]}, [201, 900_000])
