"""Reads a PX4 log (ULog) for the `ulog` feed: selects the estimator and IMU in use, and adds computed fields."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.readers.feeds.attitude import ATTITUDE_FIELDS, compute_attitude_fields
from streamer.readers.feeds.binary_framing import group_paths_by_type
from streamer.readers.feeds.counter_splicer import CounterSplicer
from streamer.readers.feeds.flight_modes import get_px4_nav_state
from streamer.readers.feeds.ulog_format import SIGNATURE, Columns, UlogDecoder
from streamer.readers.input_file import InputFile
from streamer.readers.mapping.message_batch import MessageBatch, MessageColumns

_SELECTOR_TOPIC, _IMU_TOPIC, _STATUS_TOPIC = "estimator_selector_status", "vehicle_imu_status", "vehicle_status"
_DEVICE_FIELD = "accel_device_id"
_DEVICE_TOPICS = (_SELECTOR_TOPIC, "estimator_status", "sensor_selection")
"""The topics that name the accelerometer in use."""
_QUATERNION_FIELDS = {
    topic: [f"{name}[{index}]" for index in range(4)]
    for topic, name in (("vehicle_attitude", "q"), ("vehicle_attitude_setpoint", "q_d"))
}
_AUXILIARY_FIELDS = {
    **{topic: [_DEVICE_FIELD] for topic in (*_DEVICE_TOPICS, _IMU_TOPIC)},
    _SELECTOR_TOPIC: [_DEVICE_FIELD, "primary_instance"],
    _STATUS_TOPIC: ["nav_state", "arming_state", "vehicle_type", "is_rotary_wing", "rc_signal_lost"],
}
_STATUS_PATHS = ("mode", "armed", "fixed_wing")
_ARMED_STATE, _FIXED_WING_TYPE = 2, 2
_FIRST_RENUMBERED_VERSION = 114
"""This version removed `rc_signal_lost`, and freed the numbers of the failsafe modes."""


def is_ulog(head: bytes) -> bool:
    """Return whether `head` starts with the ULog signature."""
    return head.startswith(SIGNATURE)


class _Timeline:
    """A value that changes at given times. It keeps only the changes of the current block, and the value before."""

    def __init__(self) -> None:
        self._times: NDArray[Any] = np.zeros(1, np.uint64)
        self._values: NDArray[Any] = np.zeros(1)

    def start_block(self, topics: list[Columns], field_name: str) -> None:
        """Replace the changes by those of `field_name` in `topics`."""
        topics = [columns for columns in topics if field_name in columns]
        times = np.concatenate([np.zeros(1, np.uint64), *(columns["timestamp"] for columns in topics)])
        values = np.concatenate([self._values[-1:], *(columns[field_name] for columns in topics)])
        order = np.argsort(times, kind="stable")
        self._times, self._values = times[order], values[order]

    def get_values(self, times: NDArray[Any]) -> NDArray[Any]:
        return self._values[np.searchsorted(self._times, times, "right") - 1]


class UlogReader:
    """The reader of the fields in `paths`. Times are seconds since boot."""

    def __init__(self, file: InputFile, paths: Collection[str], track: str) -> None:
        self._track, self._paths_by_topic = track, group_paths_by_type(paths)
        fields_by_topic = {
            topic: {*self._paths_by_topic.get(topic, ()), *_AUXILIARY_FIELDS.get(topic, ())}
            | set(_QUATERNION_FIELDS.get(topic, ()))
            for topic in [*self._paths_by_topic, *_AUXILIARY_FIELDS]
        }
        self._decoder = UlogDecoder(file, fields_by_topic)
        self._estimator, self._accelerometer = _Timeline(), _Timeline()
        self._counters: dict[str, CounterSplicer] = defaultdict(CounterSplicer)
        self._has_lost_rc = False

    def read_batches(self) -> Iterator[MessageBatch]:
        """Yield the messages of each block of the file, in the order of their times."""
        latest_values: dict[str, tuple[Any, float]] = {}
        for topics in self._decoder.read_blocks():
            latest_values["version"] = (self._decoder.version, 0.0)
            selected = self._select_instances(topics)
            parts = [(columns["timestamp"], self._convert_topic(name, columns)) for name, columns in selected.items()]
            if not (parts := [(timestamps, cells) for timestamps, cells in parts if cells]):
                continue
            timestamps = np.concatenate([timestamps for timestamps, _ in parts])
            order = np.argsort(timestamps, kind="stable")
            rows = np.empty_like(order)
            rows[order] = np.arange(len(order))
            row_groups = np.split(rows, np.cumsum([len(timestamps) for timestamps, _ in parts]))
            types = [
                MessageColumns(type_rows, cells, frozenset(cells) - {"mode"})
                for type_rows, (_, cells) in zip(row_groups, parts, strict=False)
            ]
            yield MessageBatch(self._track, self._convert_timestamps(timestamps[order]), types, latest_values)

    def list_log_paths(self) -> set[str]:
        """Return the paths of all topics that have been logged so far."""
        return {"version", *_STATUS_PATHS} | {
            f"{topic}.{name}"
            for topic in self._decoder.instances
            for name in (*self._decoder.list_fields(topic), *(ATTITUDE_FIELDS if topic in _QUATERNION_FIELDS else ()))
        }

    def _convert_timestamps(self, timestamps: NDArray[Any]) -> NDArray[Any]:
        """Convert the sorted `timestamps` of a block to seconds, not earlier than the start of the log.

        A topic's first message is the last one published, which may be far older. A replayed log's header has another
        clock than its data, so a start that is later than half of the block is ignored.
        """
        start = self._decoder.start_microseconds
        is_same_clock = start <= timestamps[len(timestamps) // 2]
        return np.asarray(np.maximum(timestamps, start if is_same_clock else 0) / 1e6)

    def _select_instances(self, topics: dict[str, dict[int, Columns]]) -> dict[str, Columns]:
        """Return the columns of each topic's instance in use."""
        self._estimator.start_block(list(topics.get(_SELECTOR_TOPIC, {}).values()), "primary_instance")
        selected = {
            topic: self._merge_instances(topic, instances) for topic, instances in topics.items() if topic != _IMU_TOPIC
        }
        self._accelerometer.start_block([selected[name] for name in _DEVICE_TOPICS if name in selected], _DEVICE_FIELD)
        if _IMU_TOPIC in topics:
            selected[_IMU_TOPIC] = self._merge_instances(_IMU_TOPIC, topics[_IMU_TOPIC])
        return {topic: columns for topic, columns in selected.items() if len(columns["timestamp"])}

    def _merge_instances(self, topic: str, instances: dict[int, Columns]) -> Columns:
        parts = []
        for instance, columns in instances.items():
            timestamps = columns["timestamp"]
            is_selected: Any = instance == min(self._decoder.instances[topic])
            if topic.startswith("estimator_") and topic != _SELECTOR_TOPIC:
                is_selected = self._estimator.get_values(timestamps) == instance
            elif topic == _IMU_TOPIC and _DEVICE_FIELD in columns:
                devices = self._accelerometer.get_values(timestamps)
                is_selected = np.where(devices == 0, is_selected, devices == columns[_DEVICE_FIELD])
            rows = np.flatnonzero(is_selected & (timestamps > 0))
            parts.append({name: column[rows] for name, column in columns.items()})
            parts[-1]["\0instance"] = np.full(len(rows), instance)
        if len(parts) == 1 and (parts[0]["timestamp"][1:] >= parts[0]["timestamp"][:-1]).all():
            return parts[0]
        merged = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        order = np.argsort(merged["timestamp"], kind="stable")
        return {name: column[order] for name, column in merged.items()}

    def _convert_topic(self, topic: str, columns: Columns) -> dict[str, list[Any]]:
        """Return the cells of the requested paths. A non-finite value is a missing measurement."""
        if set(quaternion_fields := _QUATERNION_FIELDS.get(topic, ["\0none"])) <= columns.keys():
            columns = compute_attitude_fields(np.array([columns[name] for name in quaternion_fields], float)) | columns
        if topic == "input_rc" and {"rc_lost", "timestamp_last_signal"} <= columns.keys():
            columns = columns | {"regained": self._compute_rc_regained(columns)}
        cells = {}
        for name, path in self._paths_by_topic.get(topic, {}).items():
            if (column := columns.get(name)) is None:
                continue
            is_finite = np.isfinite(column)
            column = column.astype(float) if column.dtype.itemsize < 8 else column
            cells[path] = column.tolist() if is_finite.all() else np.where(is_finite, column, None).tolist()  # type: ignore[call-overload]
            if topic == _IMU_TOPIC and "_clipping" in name and is_finite.all():
                cells[path] = list(map(self._counters[name].splice_count, columns["\0instance"].tolist(), cells[path]))
        return cells | self._compute_status(columns) if topic == _STATUS_TOPIC else cells

    def _compute_rc_regained(self, columns: Columns) -> NDArray[Any]:
        """Return 1 for each `input_rc` message that has a signal after an earlier loss, and otherwise 0."""
        is_lost = columns["rc_lost"] != 0
        has_lost = np.logical_or.accumulate(is_lost & (columns["timestamp_last_signal"] > 0)) | self._has_lost_rc
        self._has_lost_rc = bool(has_lost[-1])
        return np.asarray(has_lost & ~is_lost, float)

    def _compute_status(self, columns: Columns) -> dict[str, list[Any]]:
        cells = {}
        if "nav_state" in columns:
            version = self._decoder.version
            is_legacy = "rc_signal_lost" in columns or (version is not None and version < _FIRST_RENUMBERED_VERSION)
            cells["mode"] = [get_px4_nav_state(nav_state, is_legacy) for nav_state in columns["nav_state"].tolist()]
        if "arming_state" in columns:
            cells["armed"] = (columns["arming_state"] == _ARMED_STATE).astype(float).tolist()
        if "vehicle_type" in columns:
            cells["fixed_wing"] = (columns["vehicle_type"] == _FIXED_WING_TYPE).astype(float).tolist()
        elif "is_rotary_wing" in columns:
            cells["fixed_wing"] = (columns["is_rotary_wing"] == 0).astype(float).tolist()
        return cells
