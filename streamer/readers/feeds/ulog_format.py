"""Decodes the ULog file format to arrays, one block at a time.

pyulog loads a whole file, and decodes each message in Python. This module streams, and gathers only the requested
fields with NumPy. tests/readers/test_flight_logs.py compares the result with pyulog's.
"""

import struct
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.errors import InputError
from streamer.readers.feeds.binary_framing import split_blocks
from streamer.readers.input_file import InputFile

Columns = dict[str, NDArray[Any]]

SIGNATURE = b"ULog\x01\x12\x35"
_FILE_HEADER_BYTES, _HEADER_BYTES, _DATA_HEADER_BYTES = 16, 3, 5
_MESSAGE_TYPES = frozenset(b"BFIMPQARDLCSO")
_IS_MESSAGE_TYPE = np.isin(np.arange(256), list(_MESSAGE_TYPES))
_FLAGS, _FORMAT, _INFO, _ADD, _DATA = b"BFIAD"
_FLAGS_LAYOUT = struct.Struct("<HB8xQ3Q")
"""Size, type, the incompatible flags, and the offsets of appended data."""
_DATA_APPENDED = 1
_MAX_MESSAGE_BYTES, _MAX_NESTING_DEPTH, _MAX_FIELD_COUNT = 10_000, 16, 20_000
_DTYPES = {
    **{f"{sign}int{bits}_t": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "float": np.dtype("float32"),
    "double": np.dtype("float64"),
    "bool": np.dtype("uint8"),
    "char": np.dtype("int8"),
}
_RELEASE_KEY = b"uint32_t ver_sw_release"


def _get_message_size(data: bytes, offset: int) -> int:
    size = data[offset] + data[offset + 1] * 256
    return size + _HEADER_BYTES if data[offset + 2] in _MESSAGE_TYPES and 1 < size < _MAX_MESSAGE_BYTES else 0


def _scan_block(data: bytes) -> list[int]:
    """Follow the messages' sizes without a check, and then keep the offsets up to the first invalid header."""
    offsets: list[int] = []
    offset, last_header_offset, append_offset = 0, len(data) - _HEADER_BYTES, offsets.append
    while offset <= last_header_offset:
        append_offset(offset)
        offset += data[offset] + data[offset + 1] * 256 + 3
    starts = np.fromiter(offsets, np.intp, len(offsets))
    sizes = np.diff(starts, append=offset) - _HEADER_BYTES
    is_valid = _IS_MESSAGE_TYPE[np.frombuffer(data, np.uint8)[starts + 2]] & (sizes > 1) & (sizes < _MAX_MESSAGE_BYTES)
    return offsets if is_valid.all() else offsets[: is_valid.argmin()]


@dataclass
class _Subscription:
    topic: str
    instance: int
    fields: dict[str, tuple[np.dtype[Any], int]]
    """The type and the offset in the message of each requested field."""
    min_size: int


class UlogDecoder:
    """The decoder of the fields in `fields_by_topic`, and of each of those topics' `timestamp`."""

    def __init__(self, file: InputFile, fields_by_topic: Mapping[str, Collection[str]]) -> None:
        self._file, self._fields_by_topic = file, fields_by_topic
        self.start_microseconds = 0
        self.version: int | None = None
        """The firmware's, such as 115 for 1.15."""
        self.instances: dict[str, set[int]] = {}
        """The instances of every topic in the log."""
        self._formats: dict[str, str] = {}
        self._subscriptions: dict[int, _Subscription] = {}

    def read_blocks(self) -> Iterator[dict[str, dict[int, Columns]]]:
        """Yield the columns of each block, by topic and instance."""
        self.start_microseconds = int.from_bytes(self._file.stream.read(_FILE_HEADER_BYTES)[8:], "little")
        for start_offset, end_offset in pairwise([_FILE_HEADER_BYTES, *self._read_appended_offsets(), None]):
            blocks = split_blocks(
                self._file, _get_message_size, _HEADER_BYTES, start_offset or 0, end_offset, _scan_block
            )
            for data, offsets in blocks:
                yield from self._decode_logs(data, np.fromiter(offsets, np.intp, len(offsets)))

    def list_fields(self, topic: str) -> list[str]:
        """Return the names of the fields of `topic`, such as `q[0]` and `receiver.latitude`."""
        return [name for name, _ in self._flatten_format(topic) if "_padding" not in name]

    def _read_appended_offsets(self) -> list[int]:
        """Return the file offsets at which data, such as a crash dump, was appended after a partial message."""
        flags_message = self._file.head[_FILE_HEADER_BYTES:][: _FLAGS_LAYOUT.size]
        if len(flags_message) < _FLAGS_LAYOUT.size or flags_message[2] != _FLAGS:
            return []
        _, _, incompatible_flags, *offsets = _FLAGS_LAYOUT.unpack(flags_message)
        if incompatible_flags > _DATA_APPENDED:
            raise InputError(f"{self._file.name}: a newer kind of ULog than this streamer reads; install a newer one")
        return sorted(offset for offset in offsets if incompatible_flags and offset > _FILE_HEADER_BYTES)

    def _decode_logs(self, data: bytes, offsets: NDArray[Any]) -> Iterator[dict[str, dict[int, Columns]]]:
        """Yield the columns of each log in `data`. A log that was appended has its own definitions and clock."""
        header_offset = -1
        while (header_offset := data.find(SIGNATURE, header_offset + 1, int(offsets[-1]))) >= 0:
            yield self._decode_block(data, offsets[offsets < header_offset])
            offsets = offsets[offsets >= header_offset]
            self.start_microseconds = int.from_bytes(data[header_offset + 8 : header_offset + 16], "little")
            self.version, self.instances, self._formats, self._subscriptions = None, {}, {}, {}
            self._file.report(f"{self._file.name}: another log is appended; give the logs as separate files")
        yield self._decode_block(data, offsets)

    def _decode_block(self, data: bytes, offsets: NDArray[Any]) -> dict[str, dict[int, Columns]]:
        def gather_values(dtype: np.dtype[Any], value_offsets: NDArray[Any]) -> NDArray[Any]:
            view: NDArray[Any] = np.ndarray(len(data) - dtype.itemsize + 1, dtype.newbyteorder("<"), data, strides=(1,))
            return np.asarray(view[value_offsets])

        message_types = gather_values(_DTYPES["uint8_t"], offsets + 2)
        for offset in offsets[(message_types == _FORMAT) | (message_types == _INFO) | (message_types == _ADD)].tolist():
            self._apply_definition(data[offset + 2], data[offset + 3 : offset + _get_message_size(data, offset)])
        offsets = offsets[message_types == _DATA]
        sizes, message_ids = (gather_values(_DTYPES["uint16_t"], offsets + shift) for shift in (0, _HEADER_BYTES))
        topics: dict[str, dict[int, Columns]] = {}
        for message_id, subscription in self._subscriptions.items():
            starts = offsets[(message_ids == message_id) & (sizes >= subscription.min_size - _HEADER_BYTES)]
            if len(starts):
                topics.setdefault(subscription.topic, {})[subscription.instance] = {
                    name: gather_values(dtype, starts + offset) for name, (dtype, offset) in subscription.fields.items()
                }
        return topics

    def _apply_definition(self, message_type: int, body: bytes) -> None:
        if message_type == _FORMAT:
            name, _, fields = body.decode("latin-1").partition(":")
            self._formats.setdefault(name, fields)
        elif message_type == _INFO and body[1:-4] == _RELEASE_KEY:
            self.version = 100 * body[-1] + body[-2] or None
        elif message_type == _ADD and (topic := body[3:].decode("latin-1")) in self._formats:
            self.instances.setdefault(topic, set()).add(body[0])
            if topic in self._fields_by_topic and (subscription := self._create_subscription(topic, body[0])):
                self._subscriptions[int.from_bytes(body[1:3], "little")] = subscription

    def _create_subscription(self, topic: str, instance: int) -> _Subscription | None:
        fields, offset, min_size = {}, _DATA_HEADER_BYTES, 0
        for name, dtype in self._flatten_format(topic):
            if name in self._fields_by_topic[topic] or name == "timestamp":
                fields[name], min_size = (dtype, offset), offset + dtype.itemsize
            offset += dtype.itemsize
        return _Subscription(topic, instance, fields, min_size) if "timestamp" in fields else None

    def _flatten_format(self, type_name: str, depth: int = 0) -> list[tuple[str, np.dtype[Any]]]:
        """Return the (name, type) of each scalar of the format `type_name`, in the order in which they are stored."""
        scalars: list[tuple[str, np.dtype[Any]]] = []
        for declaration in filter(None, self._formats[type_name].split(";")):
            field_type, _, name = declaration.partition(" ")
            item_type, _, length = field_type.removesuffix("]").partition("[")
            is_known = item_type in _DTYPES or (item_type in self._formats and depth < _MAX_NESTING_DEPTH)
            if not is_known or (length and not (length.isdecimal() and len(length) < 6)):
                raise self._create_format_error(type_name, f"the type of {declaration[:80]!r} is unknown")
            if item_type in _DTYPES:
                items = [("", _DTYPES[item_type])]
            else:
                items = [(f".{inner}", dtype) for inner, dtype in self._flatten_format(item_type, depth + 1)]
            if not items or len(scalars) + int(length or 1) * len(items) > _MAX_FIELD_COUNT:
                raise self._create_format_error(type_name, f"{declaration[:80]!r} is empty or larger than a message")
            prefixes = [f"{name}[{index}]" for index in range(int(length))] if length else [name]
            scalars += [(prefix + suffix, dtype) for prefix in prefixes for suffix, dtype in items]
        return scalars

    def _create_format_error(self, type_name: str, cause: str) -> InputError:
        return InputError(
            f"{self._file.name}: its definitions cannot be read ({type_name[:80]}: {cause}); fetch the log again"
        )
