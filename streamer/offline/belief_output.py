"""Writes the beliefs of a replay to a file or to standard output, as JSON Lines or Parquet."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from streamer.engine.step_result import Step
from streamer.protocol.belief_jsonl import serialize_beliefs
from streamer.readers.recordings import open_output
from streamer.threads import map_in_background

ROW_GROUP_ROWS = 50_000
"""The minimum size of a Parquet row group, except the last."""


def is_parquet_path(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in (".parquet", ".pq")


def write_beliefs(steps: Iterable[Step], path: Path | None) -> None:
    """Write to `path` in the format of its extension, or to standard output if it is None."""
    if path and is_parquet_path(path):
        _write_parquet(steps, path)
    else:
        write_chunks(chain.from_iterable(map_in_background(lambda step: list(serialize_beliefs(step)), steps)), path)


def write_chunks(chunks: Iterable[bytes], path: Path | None) -> None:
    """Write to `path` or standard output. Unreadable input does not truncate `path`: it is opened lazily."""
    with ExitStack() as stack:
        stream = None
        for chunk in chunks:
            stream = stream or (stack.enter_context(open_output(path)) if path else sys.stdout.buffer)
            stream.write(chunk)
    sys.stdout.flush()


def _write_parquet(steps: Iterable[Step], path: Path) -> None:
    """If `steps` raises, the file is closed with the beliefs so far, and is readable."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from streamer.offline.belief_table import build_belief_table

    tables = (build_belief_table(step) for step in steps if len(step))
    if (first := next(tables, None)) is None:
        return
    # Dictionaries, compression and statistics gain little on probabilities, and would triple the time.
    other_names = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with (
        path.open("wb") as file,
        pq.ParquetWriter(
            file,
            first.schema,
            use_dictionary=other_names,
            compression=dict.fromkeys([*other_names, "t", "valid_until"], "snappy"),
            write_statistics=["track", "t"],
            store_schema=False,
        ) as writer,
    ):
        row_groups = map(pa.concat_tables, _group_tables(chain([first], tables)))
        deque(map_in_background(writer.write_table, row_groups), maxlen=0)


def _group_tables(tables: Iterable[Sized]) -> Iterator[list[Sized]]:
    """Yield the tables of each row group. If `tables` raises, yield those so far first."""
    group: list[Sized] = []
    try:
        for table in tables:
            group.append(table)
            if sum(map(len, group)) >= ROW_GROUP_ROWS:
                yield group
                group = []
    except Exception:
        yield from filter(None, [group])
        raise
    yield from filter(None, [group])
