"""Decodes the bytes of a live SBS or MAVLink link to events. The caller does the I/O and supplies the time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from streamer.engine.events import Frame
from streamer.errors import InputError
from streamer.protocol.payloads import MAX_FRAME_ROWS, InputEvent
from streamer.readers.feeds.binary_framing import Record
from streamer.readers.feeds.mavlink import Telemetry
from streamer.readers.feeds.sbs import parse_line
from streamer.readers.input_file import ErrorCallback
from streamer.readers.mapping.downsampler import Downsampler
from streamer.readers.mapping.record_batch import Records
from streamer.readers.mapping.source import InputSchema, Source
from streamer.readers.mapping.unmatched_paths import PathChecker, describe_unmatched_paths
from streamer.readers.tabular.table import RowErrors

_UTC_OFFSET_STEP_SECONDS, _MAX_UTC_OFFSET_SECONDS = 900, 15 * 3600
_MAVLINK_START_BYTES = (b"\xfe", b"\xfd")
_UNDETECTED_REPORT_BYTES = 4096
PATH_CHECK_SECONDS = 10.0
"""The time from a link's first record until the paths that have matched nothing are reported."""


class Link(ABC):
    """The base of the stream decoders: buffers records and maps them to a frame."""

    def __init__(self, source: Source, report: ErrorCallback) -> None:
        self._source, self._report = source, report
        self._records: list[Record] = []
        self._path_check_time: float | None = None
        self._has_checked_paths = False

    @property
    def has_records(self) -> bool:
        return bool(self._records)

    @abstractmethod
    def _describe_unmatched_paths(self) -> Iterator[str]:
        """Yield a message for each path of the user's own rules that no message has had."""

    def _check_paths(self, now: float) -> None:
        """Report the unmatched paths once: PATH_CHECK_SECONDS after the first record, or when the link ends."""
        if self._path_check_time is None and self._records:
            self._path_check_time = now + PATH_CHECK_SECONDS
        if not self._has_checked_paths and self._path_check_time is not None and now >= self._path_check_time:
            self._has_checked_paths = True
            for message in self._describe_unmatched_paths():
                self._report(message)

    def _pop_frame(self, now: float) -> Frame:
        self._check_paths(now)
        records, self._records = self._records, []
        row_errors: RowErrors = {}
        frame, _ = self._source.read_frame(Records(records), row_errors)
        for message in row_errors.values():
            self._report(message)
        return frame


class SbsLink(Link):
    def __init__(self, schema: InputSchema, report: ErrorCallback) -> None:
        super().__init__(schema.compile_feed("sbs"), report)
        self._partial_line = b""
        self._receive_time = 0.0
        self._path_checker = PathChecker(self._source.list_declared_paths())

    def _describe_unmatched_paths(self) -> Iterator[str]:
        return self._path_checker.describe_paths()

    def feed(self, data: bytes, now: float) -> None:
        """Buffer the records of the complete lines in `data`, which was received at `now`."""
        *lines, rest = (self._partial_line + data).split(b"\n")
        self._partial_line, self._receive_time = rest[-4096:], now
        for line in lines:
            try:
                if record := parse_line(line.decode("latin-1")):
                    self._records.append(record if "generated" in record else record | {"generated": now})
            except InputError as error:
                self._report(str(error))

    def pop_events(self, now: float) -> Iterator[InputEvent]:
        """Yield the buffered records as one frame."""
        if self._records and not self._has_checked_paths:
            self._path_checker.add_records(Records(self._records))
        frame: Any = self._pop_frame(now)
        if frame.track:
            # Lines have the receiver's local time without a zone. Infer the UTC offset from the lag to the local clock.
            lag = self._receive_time - frame.t[-1]
            utc_offset = (
                round(lag / _UTC_OFFSET_STEP_SECONDS) * _UTC_OFFSET_STEP_SECONDS
                if abs(lag) < _MAX_UTC_OFFSET_SECONDS
                else 0
            )
            frame.t = [t + utc_offset for t in frame.t]
            yield frame


class MavlinkLink(Link):
    def __init__(self, schema: InputSchema, report: ErrorCallback) -> None:
        super().__init__(schema.compile_feed("mavlink"), report)
        self._telemetry = Telemetry(self._source.paths, "mavlink")
        self._parser = self._telemetry.create_parser()
        self._downsampler = Downsampler(self._source.spec)

    def _describe_unmatched_paths(self) -> Iterator[str]:
        link_paths = self._telemetry.list_log_paths() | {"time", "track"}
        return describe_unmatched_paths(self._source.list_declared_paths(), link_paths)

    def feed(self, data: bytes, now: float) -> None:
        """Buffer the records of the packets in `data`, which was received at `now`."""
        for message in self._parser.parse_buffer(data) or ():
            self._telemetry.message_ids.add(message.get_msgId())
            if len(self._records) >= MAX_FRAME_ROWS:
                self._report("telemetry arrives faster than the broker accepts it")
            elif record := self._telemetry.convert_packet(message, now):
                self._records.append(record)

    def pop_events(self, now: float) -> Iterator[InputEvent]:
        """Yield one reading per vehicle for each period that has ended by `now`."""
        yield from self._downsampler.add_frame(self._pop_frame(now))
        yield from self._downsampler.flush(now)


class AutodetectLink:
    """Decodes a link as SBS or MAVLink, whichever first gives a valid record. Boot text or noise may precede it."""

    def __init__(self, schema: InputSchema, report: ErrorCallback) -> None:
        self._schema, self._report = schema, report
        self._sbs = SbsLink(schema, self._report_if_detected)
        self._mavlink: MavlinkLink | None = None
        self._detected: SbsLink | MavlinkLink | None = None
        self._undetected_bytes = 0

    def feed(self, data: bytes, now: float) -> None:
        """Buffer the records in `data`, which was received at `now`."""
        if self._detected:
            self._detected.feed(data, now)
            return
        self._sbs.feed(data, now)
        if self._sbs.has_records:
            self._detected = self._sbs
            return
        # pymavlink is optional, so it is loaded only for a link that has the first byte of a packet.
        if self._mavlink or any(marker in data for marker in _MAVLINK_START_BYTES):
            self._mavlink = self._mavlink or MavlinkLink(self._schema, self._report)
            self._mavlink.feed(data, now)
            if self._mavlink.has_records:
                self._detected = self._mavlink
                return
        self._undetected_bytes += len(data)
        if self._undetected_bytes >= _UNDETECTED_REPORT_BYTES:
            self._report_undetected_bytes()

    def finish(self, now: float) -> None:
        """Handle the end of the stream, whose last SBS line may have no line terminator."""
        if self._detected is self._sbs or (not self._detected and self._undetected_bytes):
            self.feed(b"\n", now)
        if not self._detected and self._undetected_bytes:
            self._report_undetected_bytes()

    def pop_events(self, now: float) -> Iterator[InputEvent]:
        """Yield the events of the detected format."""
        if self._detected:
            yield from self._detected.pop_events(now)

    def _report_if_detected(self, message: str) -> None:
        if self._sbs.has_records or self._detected:
            self._report(message)

    def _report_undetected_bytes(self) -> None:
        self._report(f"{self._undetected_bytes:,} bytes with no SBS line and no MAVLink telemetry; check the port")
        self._undetected_bytes = 0
