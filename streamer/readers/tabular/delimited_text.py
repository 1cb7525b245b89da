"""Reads CSV and other delimited text, in blocks of whole lines, with pyarrow's parser.

The csv module parses the rows that need a decision of their own: the header, comments, and rows of another width or
with stray quotes.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamer.arrow_arrays import to_numpy
from streamer.maths.array_types import Bools, Ints
from streamer.readers.input_file import InputFile
from streamer.readers.tabular.arrow_column import ArrowColumn
from streamer.readers.tabular.header_detection import HEADER_SEARCH_ROWS, Header, Row, find_header, is_comment_or_empty
from streamer.readers.tabular.table import Table
from streamer.readers.tabular.table_builder import TableBuilder
from streamer.threads import map_in_background

_QUOTED_CELL = re.compile(r'(?<![^\t;|,\n])"(?:[^"]++|"")*+"(?![^\t;|,\n])')


class _Block(NamedTuple):
    """Whole lines of a file. Only the file's last line may lack a line break."""

    text: bytes
    line_count: int
    """The number of line breaks."""
    end: int = 0
    """The length of the prefix of `text` that pyarrow has tokenized."""
    arrays: Sequence[pa.Array] = ()
    """The columns of the records of the usual width."""
    skipped_records: Mapping[int, str] = {}
    """The text of each record of another width, by its index."""


def read_delimited(file: InputFile, chunk_characters: int) -> Iterator[Table]:
    """Detect the separator and the header, and yield a table for each block of about `chunk_characters`."""
    head_lines = file.head_text.split("\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]
    separator = _detect_separator(head_lines)
    reader = _create_csv_reader((text + "\n" for text in head_lines), separator)
    head_rows: list[tuple[int, Row]] = []
    with suppress(csv.Error):
        head_rows += ((reader.line_num, row) for row in reader)
    header = find_header(file.name, [row for _, row in head_rows], [number for number, _ in head_rows])
    line = head_rows[header.end - 1][0]
    for _ in range(line):
        file.text.readline()
    widths = Counter(len(row) for _, row in head_rows[header.end :] if len(row) > 1)
    parser = _BlockParser(file, header, separator, max(widths, key=widths.__getitem__, default=len(header.names)))
    # pyarrow releases the GIL, so the next block is tokenized while the caller converts this one.
    for block in map_in_background(parser.tokenize_block, _read_blocks(file, chunk_characters)):
        yield parser.parse_block(block, line)
        line += block.line_count


def _read_blocks(file: InputFile, chunk_characters: int) -> Iterator[bytes]:
    while text := file.text.read(chunk_characters):
        block = (text + file.text.readline()).encode()
        if b'"' in block and _count_character(block, '"') % 2:
            block += _read_rest_of_quoted_cell(file).encode()
        yield block


def _count_character(block: bytes, character: str) -> int:
    """Count an ASCII `character`, several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


def _read_rest_of_quoted_cell(file: InputFile) -> str:
    rest = ""
    for line in islice(file.text, 1000):
        rest += line
        if line.count('"') % 2:
            break
    return rest


def _create_csv_reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _detect_separator(lines: list[str]) -> str:
    """Return the separator that gives the most lines of equal width.

    The comma has the lowest priority in a tie, because it may be a decimal separator.
    """
    # A quoted cell with line breaks belongs to one record, so its lines must not count as rows.
    text = "\n".join(line.rstrip("\r\n") for line in lines)
    lines = _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", " "), text).split("\n")

    def count_consistent_lines(separator: str) -> int:
        widths = Counter(len(next(_create_csv_reader([line[:100_000]], separator), [])) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    def is_in_header(separator: str) -> bool:
        return any(separator in line and not any(map(str.isdigit, line.split(separator)[1][:1])) for line in lines)

    best = max("\t;|,", key=lambda separator: (count_consistent_lines(separator), is_in_header(separator)))
    return best if count_consistent_lines(best) else ","


class _BlockParser(TableBuilder):
    """`row_width` is the usual number of cells, which differs from the header's if each row ends in a separator."""

    def __init__(self, file: InputFile, header: Header, separator: str, row_width: int) -> None:
        super().__init__(file, header, separator)
        self._column_keys = [str(index) for index in range(row_width)]
        self._convert_options = pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(self._column_keys, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
        )
        self._space_before_quote = re.compile(f'(?m)(?:^|[{separator}]) +"'.encode())

    def tokenize_block(self, text: bytes) -> _Block:
        """Split the complete lines of `text` into cells, unless pyarrow cannot. This method is thread-safe."""
        line_count, end, has_quotes = _count_character(text, "\n"), text.rfind(b"\n") + 1, b'"' in text
        if (
            not end
            or text.count(b'"', end) % 2  # The last line may end a quoted cell.
            or (has_quotes and b" " in text and b' "' in text and self._space_before_quote.search(text))
        ):
            return _Block(text, line_count)
        skipped_records: dict[int, str] = {}

        def skip_record(record: Any) -> str:
            skipped_records[record.number - 1] = record.text
            return "skip"

        table = pyarrow.csv.read_csv(
            pa.py_buffer(text).slice(0, end),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=end + 1, column_names=self._column_keys),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                quote_char='"' if has_quotes else False,
                ignore_empty_lines=False,
                invalid_row_handler=skip_record,
            ),
            self._convert_options,
        )
        arrays = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        return _Block(text, line_count, end, arrays, skipped_records)

    def parse_block(self, block: _Block, lines_before: int) -> Table:
        """Return a table of the valid rows of `block`, and report the others."""
        regular = self._parse_regular_rows(block, lines_before) if block.end else None
        columns, row_numbers, irregular_rows = regular or ([], np.empty(0, np.intp), [])
        start, line = (block.end, lines_before + block.line_count) if regular else (0, lines_before)
        irregular_rows += self._parse_lines(block.text[start:].decode(), line)
        other_columns, other_numbers = self.select_valid_rows(irregular_rows)
        if not len(row_numbers):
            return self.create_table(list(map(ArrowColumn.from_text, other_columns)), other_numbers)
        if len(other_numbers):
            row_numbers = np.concatenate([row_numbers, other_numbers])
            order = np.argsort(row_numbers)
            pairs = zip(columns, other_columns, strict=False)
            columns = [column.concatenate([cells]).select_rows(order) for column, cells in pairs]
            row_numbers = row_numbers[order]
        return self.create_table(columns, row_numbers)

    def _parse_regular_rows(
        self, block: _Block, lines_before: int
    ) -> tuple[list[ArrowColumn], Ints, list[tuple[int, Row]]] | None:
        """Return the columns and line numbers of the regular rows, and the line number and cells of each other row.

        Return None if pyarrow and the csv module may disagree on where a quoted cell starts or ends.
        """
        text, line_count, end, arrays, skipped_records = block
        is_parsed = np.ones(len(arrays[0]) + len(skipped_records), bool)
        is_parsed[list(skipped_records)] = False
        line_counts = np.ones(len(is_parsed), np.intp)
        may_end_in_quotes = text.count(b'"', text.rfind(b"\n", 0, end - 1) + 1, end) % 2
        if may_end_in_quotes and not is_parsed[-1]:
            return None
        if may_end_in_quotes or len(is_parsed) != line_count:
            line_counts[is_parsed] += sum(to_numpy(pc.count_substring(array, "\n"), np.int64, 0) for array in arrays)
            if line_counts.sum() != line_count or len(arrays) != len(self.header.names):
                return None
        starts = np.cumsum(line_counts) - line_counts
        if len(multiline_rows := np.flatnonzero(line_counts > 1)):
            lines = text.split(b"\n")
            if any(b"".join(lines[starts[i] : starts[i] + line_counts[i]]).count(b'"') % 2 for i in multiline_rows):
                return None
        row_numbers = starts + lines_before + 1
        irregular_rows = [
            row
            for index, record in skipped_records.items()
            for row in self._parse_lines(record + "\n", row_numbers[index] - 1)
        ]
        row_numbers = row_numbers[is_parsed]
        columns = [ArrowColumn(array, "") for array in arrays]
        columns += [ArrowColumn(pa.nulls(len(row_numbers), pa.large_string()), "")] * (
            len(self.header.names) - len(arrays)
        )
        if (is_irregular := self._find_irregular_rows(arrays)).any():
            rows = np.flatnonzero(is_irregular)
            cells = zip(*([cell.lstrip(" ") for cell in column.select_rows(rows)] for column in columns), strict=True)
            irregular_rows += zip(row_numbers[rows].tolist(), cells, strict=True)
            irregular_rows.sort(key=lambda numbered_row: numbered_row[0])
            rows = np.flatnonzero(~is_irregular)
            columns, row_numbers = [column.select_rows(rows) for column in columns], row_numbers[rows]
        return columns, row_numbers, irregular_rows

    def _find_irregular_rows(self, arrays: Sequence[pa.Array]) -> Bools:
        """Return a mask of the rows that may be empty, a comment or a repeated header, or that have surplus cells."""
        names = self.header.names
        is_irregular = np.ones(len(arrays[0]), bool)
        for array in reversed(arrays[1:]):
            if is_irregular.any():
                is_irregular &= _find_blank_cells(array)
        if is_irregular.any():
            is_comment = to_numpy(pc.match_substring_regex(arrays[0], "^ *(# |```)"), bool, False)
            is_irregular &= is_comment | _find_blank_cells(arrays[0])
        is_header = np.ones(len(arrays[0]), bool)
        for array, name in zip(arrays, names, strict=False):
            if name and is_header.any():
                is_header &= to_numpy(pc.ends_with(array, name), bool, False)
        is_irregular |= is_header
        for array in arrays[len(names) :]:
            is_irregular |= ~_find_blank_cells(array)
        return is_irregular

    def _parse_lines(self, text: str, lines_before: int) -> list[tuple[int, Row]]:
        """Return the line number and cells of each row of `text`. Report a last row that is truncated."""
        rows = list(self._parse_quoted_rows(io.StringIO(text).readlines(), lines_before))
        line, last = rows[-1] if rows else (0, [])
        if (
            not text.endswith("\n")
            and (self.file.is_corrupt or 1 < len(last) < len(self.header.names))
            and not is_comment_or_empty(last)
        ):
            self.file.report(f"{self.file.name}: row {line}: the file is cut short here; complete or remove the row")
            rows.pop()
        return rows

    def _parse_quoted_rows(self, lines: list[str], lines_before: int) -> Iterator[tuple[int, Row]]:
        """Yield the line number and cells of each row. An unclosed quote invalidates only its own row."""
        start = 0
        while start < len(lines):
            first, reader = start, _create_csv_reader(islice(lines, start, None), self.separator)
            with suppress(csv.Error):
                for row in reader:
                    end = first + reader.line_num
                    if end > start + 1 and (
                        len(row) != len(self.header.names) or "".join(lines[start:end]).count('"') % 2
                    ):
                        break
                    yield lines_before + start + 1, row
                    start = end
            if start < len(lines):
                start += 1
                self.file.report(
                    f"{self.file.name}: row {lines_before + start}: a quote is not closed; close or remove it"
                )


def _find_blank_cells(array: pa.Array) -> Bools:
    return to_numpy(pc.utf8_is_space(array), bool, True)
