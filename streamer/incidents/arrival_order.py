"""Finds the tracks whose clocks differ from the rest of a file that is in the order of arrival."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamer.engine.clock_comparison import TOLERANCE_SECONDS
from streamer.maths.array_types import Floats, Ints

_MIN_ALTERNATION_COUNT = 5
_MEDIAN_RADIUS = 8
_CHUNK_ROWS = 1 << 16


def estimate_track_offsets(times: Floats, tracks: Ints, sensors: Ints) -> Floats:
    """Return the seconds by which each track's clock is ahead of that of the sensor with the most rows.

    The arguments have one entry for each row, in the file's order. An offset is 0 unless the track's rows alternate
    with that sensor's at a constant difference, which they do not if the file lists one track after the other.
    """
    offsets = np.zeros(tracks.max(initial=0) + 1)
    if not len(times):
        return offsets
    is_reference = sensors == np.bincount(sensors).argmax()
    # A running median, because some of that sensor's own tracks may be on another clock.
    windows = sliding_window_view(np.pad(times[is_reference], _MEDIAN_RADIUS, "edge"), 2 * _MEDIAN_RADIUS + 1)
    medians = [np.median(windows[start : start + _CHUNK_ROWS], axis=1) for start in range(0, len(windows), _CHUNK_ROWS)]
    differences = times - np.concatenate(medians)[(np.cumsum(is_reference) - 1).clip(0)]
    is_suspect = 2 * np.bincount(tracks, abs(differences) > TOLERANCE_SECONDS) > np.bincount(tracks)
    rows = np.flatnonzero(is_suspect[tracks])
    rows = rows[np.argsort(tracks[rows], kind="stable")]
    for track_rows in np.split(rows, np.flatnonzero(np.diff(tracks[rows])) + 1):
        if np.count_nonzero(np.diff(track_rows) > 1) >= _MIN_ALTERNATION_COUNT:
            low, median, high = np.percentile(differences[track_rows], [25, 50, 75])
            if high - low <= TOLERANCE_SECONDS < abs(median):
                offsets[tracks[track_rows[0]]] = median
    return offsets
