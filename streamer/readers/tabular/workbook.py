"""Reads the rows of an xlsx, xlsb, xls or ods workbook, in memory that is bounded by the size of the file."""

import io
import os
import pickle
import re
import subprocess
import sys
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from streamer.errors import InputError
from streamer.readers.input_file import InputFile

BASE_MEMORY_BYTES = 384 << 20
MEMORY_BYTES_PER_FILE_BYTE = 300
"""A cell takes about 100 bytes in memory, and at least half a byte in a compressed file."""
_WORKER_PATH = Path(__file__).with_name("workbook_worker.py")
_OUT_OF_MEMORY = re.compile(r"memory allocation|MemoryError|[Cc]ell limit")
_USED_RANGE = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')


def read_workbook_rows(file: InputFile) -> list[tuple[int, list[Any]]]:
    """Return the number and cells of each non-empty row of the first visible sheet that has more than one column."""
    max_bytes = BASE_MEMORY_BYTES + MEMORY_BYTES_PER_FILE_BYTE * len(file.content)
    worker = subprocess.run(
        [sys.executable, "-P", _WORKER_PATH, str(max_bytes)],
        input=file.content,
        capture_output=True,
        env=os.environ | {"RUST_BACKTRACE": "0"},
    )
    result = worker.stderr.decode(errors="replace").strip() if worker.returncode else pickle.loads(worker.stdout)
    if isinstance(result, list):
        return result
    if _OUT_OF_MEMORY.search(result):
        last_cell = _find_last_cell(file.content)
        raise InputError(
            f"{file.name}: a sheet {f'extends to cell {last_cell}, and ' if last_cell else ''}does not fit in the"
            f" {max_bytes >> 20:,} MB that a workbook of this size may take; delete stray cells far from the table"
            " (Ctrl+End goes to the last), or save the table as CSV"
        )
    cause = result.rpartition("\n")[2] or f"the reader ended with status {worker.returncode}"
    raise InputError(f"{file.name}: not a readable spreadsheet ({cause}); save it again as xlsx or CSV")


def _find_last_cell(content: bytes) -> str | None:
    """Return the last cell of the largest range that the sheets of an xlsx declare, or None for another format."""
    corners: list[tuple[bytes, bytes]] = []
    with (
        suppress(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),
        zipfile.ZipFile(io.BytesIO(content)) as archive,
    ):
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as sheet:
                    corners += _USED_RANGE.findall(sheet.read(4096))
    corner = max(corners, key=lambda corner: 26 ** len(corner[0]) * int(corner[1]), default=None)
    return b"".join(corner).decode() if corner else None
