"""MessagePack encoding in short calls, so that a thread that writes a large state releases the GIL often."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgpack

_ITEMS_PER_CALL = 128
_MAX_DESCENDED_ITEMS = 32
"""The items of a list or dict up to this length are encoded one by one, because each may be large."""
_MAX_DEPTH = 5
_MIN_UNCOPIED_BYTES = 2**16
_BIN_32 = b"\xc6"
"""MessagePack's format for 64 KiB or more of bytes. A big-endian length of four bytes follows it."""


def encode_in_chunks(value: Any, depth: int = 0) -> Iterator[bytes | memoryview]:
    """Yield the parts of `msgpack.packb(value)`. Large byte strings are not copied."""
    packer = msgpack.Packer(buf_size=256)
    if isinstance(value, bytes | memoryview) and (size := memoryview(value).nbytes) >= _MIN_UNCOPIED_BYTES:
        yield from (_BIN_32 + size.to_bytes(4), value)
    elif type(value) not in (list, dict) or depth == _MAX_DEPTH:
        yield packer.pack(value)
    else:
        is_map = type(value) is dict
        pack_header = packer.pack_map_header if is_map else packer.pack_array_header
        yield pack_header(len(value))
        items = iter(value.items() if is_map else value)
        if len(value) <= _MAX_DESCENDED_ITEMS:
            for item in items:
                for child in item if is_map else [item]:
                    yield from encode_in_chunks(child, depth + 1)
        while chunk := type(value)(islice(items, _ITEMS_PER_CALL)):
            yield packer.pack(chunk)[len(pack_header(len(chunk))) :]
