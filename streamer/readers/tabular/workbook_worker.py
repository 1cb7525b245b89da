"""A script that reads a workbook from standard input under a memory limit, and pickles its rows to standard output.

calamine allocates the whole rectangle between a sheet's first and last cell, and aborts the process if it cannot. So it
runs in a process of its own, which imports nothing of streamer and starts quickly.
"""

import io
import pickle
import sys
from contextlib import suppress
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum


def limit_memory(max_bytes: int) -> None:
    """Limit the address space to `max_bytes`, unless the system has no such limit or a lower one is in force."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_AS, (max_bytes, max_bytes))


def read_rows(content: bytes) -> list[tuple[int, list[Any]]]:
    """Return the number and cells of each non-empty row of the first visible sheet that has more than one column."""
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    names = names or workbook.sheet_names
    sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in [*names, *names[:1]])
    sheet = next((sheet for index, sheet in enumerate(sheets) if sheet.width > 1 or index == len(names)), None)
    if sheet is None or sheet.start is None:
        return []
    return [
        (number, row) for number, row in enumerate(sheet.to_python(), sheet.start[0] + 1) if row.count("") < len(row)
    ]


if __name__ == "__main__":
    limit_memory(int(sys.argv[1]))
    try:
        pickle.dump(read_rows(sys.stdin.buffer.read()), sys.stdout.buffer)
    except CalamineError as error:
        pickle.dump(str(error), sys.stdout.buffer)
