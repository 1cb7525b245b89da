"""Builds tables from the rows below the header of a spreadsheet or of delimited text."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from streamer.maths.array_types import Ints
from streamer.readers.input_file import InputFile
from streamer.readers.tabular.header_detection import Header, Row, is_blank, is_comment_or_empty
from streamer.readers.tabular.table import DAY_FIRST_KEY, Table, VectorizedColumn


class TableBuilder:
    """Builds the chunks of one file. `separator` is empty for a spreadsheet."""

    def __init__(self, file: InputFile, header: Header, separator: str) -> None:
        self.file, self.header, self.separator = file, header, separator
        self.detected_formats: dict[str, Any] = {DAY_FIRST_KEY: file.day_first}

    def select_valid_rows(self, numbered_rows: Iterable[tuple[int, Row]]) -> tuple[list[list[Any]], Ints]:
        """Return the columns and numbers of (row number, cells) pairs.

        Skip comments and repeated headers, and report overlong rows.
        """
        names = self.header.names
        width, row_numbers, valid_rows = len(names), [], []
        for number, row in numbered_rows:
            if (len(row) < 2 or is_blank(row[1])) and is_comment_or_empty(row):
                continue
            if len(row) > width and not all(map(is_blank, row[width:])):
                self.file.report(
                    f"{self.file.name}: row {number}: {len(row)} cells under a header of {width};"
                    f" quote any cell that contains {self.separator!r}"
                )
                continue
            if row[0] == names[0] and list(row[:width]) == names and width > 1:  # the header, in concatenated files
                continue
            row_numbers.append(number)
            valid_rows.append(row if len(row) == width else [*row, *[""] * width][:width])
        return [list(cells) for cells in zip(*valid_rows, strict=True)], np.array(row_numbers, np.intp)

    def create_table(self, columns: Sequence[Sequence[Any]], row_numbers: Ints) -> Table:
        """Name the `columns`. Omit those that have neither a name nor a value."""
        named = {
            name or f"column {number}": cells
            for number, (name, cells) in enumerate(zip(self.header.names, columns, strict=False), 1)
            if name
            or not all(map(is_blank, cells.drop_empty_cells() if isinstance(cells, VectorizedColumn) else cells))
        }
        return Table(self.file.name, named, row_numbers, self.header.units, self.separator, self.detected_formats)
