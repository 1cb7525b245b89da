"""Splits a binary log into messages, skipping corrupt bytes and tolerating truncation.

docs/benchmarks.md has the measurements that show why pymavlink and pyulog do not do this.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from streamer.readers.input_file import InputFile

Record = dict[str, Any]
SizeGetter = Callable[[bytes, int], int]

_BLOCK = 1 << 22
"""Bytes per read."""


def group_paths_by_type(paths: Collection[str]) -> dict[str, dict[str, str]]:
    """Group `paths` as {message type: {field name: path}}. Paths without a dot are ignored.

    >>> group_paths_by_type(["GPS.Lat", "time"])
    {'GPS': {'Lat': 'GPS.Lat'}}
    """
    fields_by_type: dict[str, dict[str, str]] = {}
    for path in sorted(paths):
        message_type, dot, name = path.partition(".")
        if dot:
            fields_by_type.setdefault(message_type, {})[name] = path
    return fields_by_type


def split_blocks(
    file: InputFile,
    get_size: SizeGetter,
    header_size: int,
    start_offset: int = 0,
    end_offset: int | None = None,
    scan_block: Callable[[bytes], list[int]] = lambda _: [],
) -> Iterator[tuple[bytes, list[int]]]:
    """Yield (buffer, offsets of the complete messages in it).

    `get_size(buffer, offset)` reads `header_size` bytes, and returns the size of the message that starts at `offset`,
    or 0 if none does. The stream is at `start_offset`. At `end_offset`, a partial message is expected, and is dropped.
    `scan_block(buffer)` is an optional fast path: the offsets of the intact messages with which the buffer starts.
    """
    data, buffer_offset, skipped_bytes, first_skip_offset, is_resyncing = b"", start_offset, 0, 0, False
    while True:
        block = file.stream.read(_BLOCK if end_offset is None else min(_BLOCK, end_offset - buffer_offset - len(data)))
        data += block
        offsets = [] if is_resyncing else scan_block(data)
        offset, last_header_offset = offsets.pop() if offsets else 0, len(data) - header_size
        limit = last_header_offset if block else len(data)
        while offset <= last_header_offset:
            end = offset + get_size(data, offset)
            # After corrupt bytes, a candidate header is accepted only if another header follows.
            if offset < end <= limit and (not is_resyncing or end > last_header_offset or get_size(data, end)):
                offsets.append(offset)
                offset, is_resyncing = end, False
            elif end > limit and (block or not is_resyncing):
                break
            else:
                first_skip_offset = first_skip_offset if skipped_bytes else buffer_offset + offset
                offset, is_resyncing, skipped_bytes = offset + 1, True, skipped_bytes + 1
        if offsets:
            yield data, offsets
        data, buffer_offset = data[offset:], buffer_offset + offset
        if not block:
            break
    if skipped_bytes:
        file.report(f"{file.name}: byte {first_skip_offset:,}: damaged; {skipped_bytes:,} bytes in total were skipped")
    if data and not is_resyncing and buffer_offset + len(data) != end_offset:
        file.report(f"{file.name}: byte {buffer_offset:,}: the log is cut short; everything before the cut was read")
