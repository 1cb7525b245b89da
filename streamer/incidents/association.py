"""The kernel that decides, row by row, which tracks are the same object.

A spatial hash finds each track's neighbours, so the cost of a row does not depend on the number of tracks. Two
neighbours form a pair, which averages their differences in position, height and velocity. A pair becomes a link after
its averages have stayed within the gates for some seconds, and parts at wider gates.

Horizontal vectors are complex: east + 1j * north. Slot 0 is no track. The hash is in this file because Numba's cache
would not notice a change in another file of this package.
"""

import math
from typing import Any

import numpy as np

from streamer.maths.array_types import Bools, Floats, Ints, Records
from streamer.maths.jit import compiled, inlined
from streamer.maths.plane import dot, norm
from streamer.maths.wgs84 import compute_metres_per_degree, wrap_longitude
from streamer.tracking.locations import COURSE, FIX_T, HEIGHT, LAT, LON, SPEED, X, Y

MAX_PAIRS = 6
"""For each track. If it has more neighbours, the nearest are retained."""
BUCKET_COUNT = 1 << 16
UNKNOWN_EMITTER, CREWED, UNCREWED = range(3)
"""In order of precedence: a track that has once been reported as uncrewed stays so."""

_MAX_SENSORS = 4
_CELL_METRES, _METRES_PER_DEGREE = 200.0, 111_200.0
_MAX_VISITS_PER_CELL = 128
_SEARCH_INTERVAL_SECONDS = 2.0
_YOUNG_SECONDS = 10.0
_MAX_EXTRAPOLATION_SECONDS = 6.0
_PAIR_TIMEOUT_SECONDS = 30.0
_AVERAGING_SECONDS = 10.0
_MAX_SAMPLE_SECONDS = 4.0
_MIN_CLOCK_ERROR_SECONDS = 1.75
"""A smaller difference between two tracks' delays is treated as latency."""
_MIN_BACKLOG_SECONDS, _MAX_BACKLOG_SECONDS = 2.5, 7 * 86400.0
_BURST_FIX_COUNT, _BURST_SECONDS = 3, 0.5
_SETTLING_SECONDS = 15.0
"""The time in which the position filter recovers from a burst of fixes without timestamps."""

# Gates, in metres. They are widened for objects that are faster than _DRONE_SPEED.
_PAIR_GATE, _LINK_GATE, _PART_GATE, _OUTLIER_GATE, _DISCARD_GATE = 55.0, 16.0, 23.0, 35.0, 80.0
_LINK_HEIGHT_GATE, _PART_HEIGHT_GATE = 20.0, 40.0
_SUCCESSOR_GATE = 35.0
_DRONE_SPEED = 30.0
_LINK_VELOCITY_GATE = 4.0
_LATENCY_SECONDS, _MAX_LATENCY_METRES = 0.4, 6.0
"""The part of an offset along the course that is put down to an error in one sensor's timestamps."""
_LINK_PREFERENCE_METRES = 6.0

# A pair's score counts seconds within the link gates, less seconds outside the part gates.
_MIN_SCORE, _CANDIDATE_SCORE, _LINK_SCORE, _ESTABLISHED_SCORE = -15.0, -5.0, 3.0, 10.0
_MIN_SAMPLE_COUNT = 4
_MIN_OUTLIER_SECONDS = 3.0

TRACK = np.dtype(
    [
        # x + 1j * y, or lon + 1j * lat. The fields that a search reads come first, to share a cache line.
        ("coordinates", complex),
        ("velocity", complex),
        *((name, float) for name in ("fix_t", "fix_received")),
        *((name, np.int32) for name in ("next", "previous", "bucket", "emitter")),
        *((name, bool) for name in ("has_fix", "is_geodetic", "has_velocity", "is_watched")),
        *((name, float) for name in ("t", "received", "height", "first_t", "first_received", "search_t")),
        # See `_detect_burst`. Both times are arrival times.
        *((name, float) for name in ("burst_start", "settling_end")),
        ("burst_count", np.int64),
        ("sensors", np.int64, _MAX_SENSORS),
        # For each pair: the other track, the index in the array of pairs, and this track's `fix_t` at the last sample.
        ("others", np.int32, MAX_PAIRS),
        ("pair_indices", np.int32, MAX_PAIRS),
        ("sample_t", float, MAX_PAIRS),
    ],
    align=True,
)
PAIR = np.dtype(
    [
        *((name, complex) for name in ("offset", "velocity_difference")),
        *((name, float) for name in ("height_difference", "variance", "distance", "score", "outlier_seconds")),
        *((name, np.int32) for name in ("sample_count", "velocity_count", "height_count", "outlier_count")),
        *((name, bool) for name in ("is_linked", "is_succession")),
    ],
    align=True,
)
"""Differences are the lower slot's value less the higher slot's. `distance` summarises them, to rank rival pairs."""
RESULT = np.dtype(
    [
        # The slots of linked tracks, of tracks that may yet be linked, and of those that this row unlinked; then zeros.
        *((name, np.int32, MAX_PAIRS) for name in ("links", "candidates", "unlinked")),
        # For each of `unlinked`: whether the link was established, and the tracks moved apart.
        ("has_parted", np.uint8, MAX_PAIRS),
        # For each of `candidates`: whether only more samples are needed for a link.
        ("is_matching", np.uint8, MAX_PAIRS),
        *((name, float) for name in ("age", "backlog_seconds")),
        *((name, bool) for name in ("is_crewed", "has_crewed_candidate", "has_crewed_match", "is_watched")),
    ],
    align=True,
)


@compiled
def associate_rows(
    tracks: Records,
    pairs: Records,
    buckets: Ints,
    slots: Ints,
    sensors: Ints,
    locations: Floats,
    readings: Records,
    is_triggered: Bools,
    results: Records,
) -> None:
    """Apply the rows in order, and fill the zeroed `results`.

    A track becomes watched when a row of it `is_triggered`, when it is linked to a watched track, or is unlinked.
    """
    for row, slot in enumerate(slots):
        track, reading, result = tracks[slot], readings[row], results[row]
        if track.has_fix and reading.t < track.t:
            remove_track(tracks, buckets, slot)
        track.t, track.received = reading.t, reading.received
        track.emitter = max(track.emitter, reading.emitter)
        fix_t = locations[row, FIX_T]
        is_new_fix = not math.isnan(fix_t) and (not track.has_fix or fix_t > track.fix_t)
        if is_new_fix or not math.isnan(reading.lat):
            _add_sensor(track, sensors[row])
            if track.has_fix and math.isnan(reading.reading_t):
                _detect_burst(track)
        if is_new_fix:
            _set_fix(tracks, buckets, slot, locations, row)
            for k in range(MAX_PAIRS):
                if track.others[k]:
                    _update_pair(tracks, pairs, slot, k, result)
            if fix_t - track.first_t < _YOUNG_SECONDS or fix_t - track.search_t >= _SEARCH_INTERVAL_SECONDS:
                track.search_t = fix_t
                _search_neighbours(tracks, pairs, buckets, slot)
        _write_result(tracks, pairs, slot, is_triggered[row], result)


@compiled
def remove_track(tracks: Records, buckets: Ints, slot: int) -> None:
    """Discard the track's position and pairs."""
    for k in range(MAX_PAIRS):
        if tracks[slot].others[k]:
            _remove_pair(tracks, slot, k)
    if tracks[slot].has_fix:
        _remove_from_bucket(tracks, buckets, slot)
    tracks[slot].has_fix = False


@inlined
def _detect_burst(track: Any) -> None:
    """Count a fix without a timestamp, and set `settling_end` if it completes a burst after a gap.

    Fixes that were queued during an outage are all stamped with their arrival time, so the filtered position is wrong
    until `settling_end`. A source that always sends short batches is still sampled between two settling periods.
    """
    gap_seconds = track.t - track.fix_t
    if gap_seconds >= _MIN_BACKLOG_SECONDS and track.received > track.burst_start + _BURST_SECONDS:
        for k in range(MAX_PAIRS):  # The gap must not time out a pair that was current before it.
            if track.sample_t[k] >= track.fix_t - _MAX_EXTRAPOLATION_SECONDS:
                track.sample_t[k] = max(track.sample_t[k], track.t - _PAIR_TIMEOUT_SECONDS / 2)
        if gap_seconds > _YOUNG_SECONDS or track.received > track.settling_end + _SETTLING_SECONDS:
            track.burst_start, track.burst_count = track.received, 0
    track.burst_count += 1
    if track.burst_count >= _BURST_FIX_COUNT and track.received <= track.burst_start + _BURST_SECONDS:
        track.settling_end = track.received + _SETTLING_SECONDS


@inlined
def _estimate_backlog_seconds(track: Any) -> float:
    """Return how long the track's row was queued. The delay of its first fix is taken as the offset of its clock.

    If that fix was itself queued, the delay has fallen since, and the clock is taken as Unix time.
    """
    delay = track.received - track.t
    increase = delay - (track.first_received - track.first_t)
    if not track.has_fix or abs(increase) < _MIN_BACKLOG_SECONDS:
        return 0.0
    seconds = increase if increase > 0 else delay
    return float(seconds) if _MIN_BACKLOG_SECONDS <= seconds < _MAX_BACKLOG_SECONDS else 0.0


@inlined
def _write_result(tracks: Records, pairs: Records, slot: int, is_triggered: bool, result: Any) -> None:
    track, link_count, candidate_count = tracks[slot], 0, 0
    result.is_crewed = track.emitter == CREWED
    for k in range(MAX_PAIRS):
        if not track.others[k]:
            continue
        other, pair = tracks[track.others[k]], pairs[track.pair_indices[k]]
        is_crewed_echo = other.emitter == CREWED and track.emitter != UNCREWED
        if pair.is_linked:
            result.links[link_count] = track.others[k]
            link_count += 1
            track.is_watched |= other.is_watched
            result.is_crewed |= is_crewed_echo
        elif pair.score > _CANDIDATE_SCORE:
            result.candidates[candidate_count] = track.others[k]
            is_matching = pair.distance < _LINK_GATE and not pair.is_succession
            is_matching = is_matching and not _has_better_rival(
                tracks, pairs, track.others[k], _find_entry(other, slot)
            )
            result.is_matching[candidate_count] = is_matching
            result.has_crewed_match |= is_crewed_echo and is_matching
            candidate_count += 1
            result.has_crewed_candidate |= is_crewed_echo
    track.is_watched |= is_triggered and not result.is_crewed
    for k in range(MAX_PAIRS):
        if result.unlinked[k]:
            track.is_watched = tracks[result.unlinked[k]].is_watched = True
    result.is_watched = track.is_watched
    result.age = track.fix_t - track.first_t if track.has_fix else math.inf
    result.backlog_seconds = _estimate_backlog_seconds(track)


@inlined
def _add_sensor(track: Any, sensor: int) -> None:
    for k in range(_MAX_SENSORS):
        if track.sensors[k] == sensor:
            return
    for k in range(_MAX_SENSORS - 1, 0, -1):
        track.sensors[k] = track.sensors[k - 1]
    track.sensors[0] = sensor


@inlined
def _have_common_sensor(track: Any, other: Any) -> bool:
    for k in range(_MAX_SENSORS):
        for j in range(_MAX_SENSORS):
            if track.sensors[k] and track.sensors[k] == other.sensors[j]:
                return True
    return False


@inlined
def _set_fix(tracks: Records, buckets: Ints, slot: int, locations: Floats, row: int) -> None:
    track = tracks[slot]
    if not track.has_fix or locations[row, FIX_T] - track.fix_t > _YOUNG_SECONDS:
        track.first_t, track.first_received = locations[row, FIX_T], track.received
    track.fix_t, track.fix_received, track.height = locations[row, FIX_T], track.received, locations[row, HEIGHT]
    track.is_geodetic, track.has_velocity = not math.isnan(locations[row, LAT]), not math.isnan(locations[row, SPEED])
    east_column, north_column = (LON, LAT) if track.is_geodetic else (X, Y)
    track.coordinates = complex(locations[row, east_column], locations[row, north_column])
    course = math.radians(locations[row, COURSE])
    track.velocity = locations[row, SPEED] * complex(math.sin(course), math.cos(course)) if track.has_velocity else 0j
    cell_row = math.floor(_get_northing(track) / _CELL_METRES)
    bucket = _hash_cell(math.floor(_get_easting(track, cell_row) / _CELL_METRES), cell_row)
    if track.has_fix:
        if bucket == track.bucket:
            return
        _remove_from_bucket(tracks, buckets, slot)
    track.has_fix, track.bucket, track.previous, track.next = True, bucket, 0, buckets[bucket]
    if track.next:
        tracks[track.next].previous = slot
    buckets[bucket] = slot


@inlined
def _get_northing(track: Any) -> float:
    return float(track.coordinates.imag * (_METRES_PER_DEGREE if track.is_geodetic else 1.0))


@inlined
def _get_easting(track: Any, cell_row: int) -> float:
    """Each row of cells has its own length of a degree of longitude."""
    if not track.is_geodetic:
        return float(track.coordinates.real)
    row_lat = cell_row * _CELL_METRES / _METRES_PER_DEGREE
    return float(track.coordinates.real * _METRES_PER_DEGREE * math.cos(math.radians(row_lat)))


@inlined
def _hash_cell(cell_column: int, cell_row: int) -> int:
    return (cell_column + cell_row * 40_503) % BUCKET_COUNT


@inlined
def _remove_from_bucket(tracks: Records, buckets: Ints, slot: int) -> None:
    track = tracks[slot]
    if track.previous:
        tracks[track.previous].next = track.next
    else:
        buckets[track.bucket] = track.next
    if track.next:
        tracks[track.next].previous = track.previous


@inlined
def _is_real_time(track: Any) -> bool:
    seconds = track.fix_t - track.first_t
    return bool(abs(track.fix_received - track.first_received - seconds) < 1 + 0.2 * seconds)


@inlined
def _compute_lead_seconds(track: Any, other: Any) -> float:
    """Return by how much the fix of `track` is newer, or NaN if the two are too far apart in time to compare.

    Tracks that arrive together in real time, with event times that disagree, have different clocks. Their arrival
    times are compared instead.
    """
    seconds = track.fix_t - other.fix_t
    if abs(seconds) > _MAX_EXTRAPOLATION_SECONDS:
        arrival_seconds = track.fix_received - other.fix_received
        has_other_clock = abs(arrival_seconds) < 3 and _is_real_time(track) and _is_real_time(other)
        return float(arrival_seconds) if has_other_clock else math.nan
    return float(seconds)


@inlined
def _get_scale(track: Any) -> complex:
    """Return the metres per unit of the two coordinates."""
    east, north = compute_metres_per_degree(track.coordinates.imag) if track.is_geodetic else (1.0, 1.0)
    return complex(east, north)


@inlined
def _compute_offset(track: Any, other: Any, scale: complex) -> complex:
    """Return the position of `track` less that of `other` at the same time, or NaN.

    If event times and arrival times disagree by a few seconds, the cause is either latency or a clock error. The
    smaller of the two resulting offsets is returned.
    """
    if track.is_geodetic != other.is_geodetic:
        return complex(math.nan, 0)
    difference = track.coordinates - other.coordinates
    east = wrap_longitude(difference.real) if track.is_geodetic else difference.real
    velocity = other.velocity if other.has_velocity else track.velocity
    offset = complex(east * scale.real, difference.imag * scale.imag)
    lead_seconds, arrival_seconds = _compute_lead_seconds(track, other), track.fix_received - other.fix_received
    event_offset = offset - velocity * lead_seconds
    if abs(lead_seconds - arrival_seconds) > _MIN_CLOCK_ERROR_SECONDS and _is_real_time(track) and _is_real_time(other):
        arrival_offset = offset - velocity * arrival_seconds
        if abs(arrival_seconds) < _MAX_EXTRAPOLATION_SECONDS and norm(arrival_offset) < norm(event_offset):
            return complex(arrival_offset)
    return complex(event_offset)


@inlined
def _get_gate_factor(track: Any, other: Any) -> float:
    """The slower of the known speeds counts, so that a passing aircraft does not widen the gates of a drone."""
    speed = norm(track.velocity) if track.has_velocity else norm(other.velocity)
    return max(1.0, (min(speed, norm(other.velocity)) if other.has_velocity else speed) / _DRONE_SPEED)


@inlined
def _search_neighbours(tracks: Records, pairs: Records, buckets: Ints, slot: int) -> None:
    """Search the four cells nearest to where the track was half a second ago, as other tracks' fixes are older."""
    track = tracks[slot]
    scale, shift = _get_scale(track), -0.5 * track.velocity
    max_gate = _PAIR_GATE * (max(1.0, norm(track.velocity) / _DRONE_SPEED) if track.has_velocity else 3.0)
    first_row = math.floor((_get_northing(track) + shift.imag) / _CELL_METRES - 0.5)
    for cell_row in range(first_row, first_row + 2):
        first_column = math.floor((_get_easting(track, cell_row) + shift.real) / _CELL_METRES - 0.5)
        for cell_column in range(first_column, first_column + 2):
            other_slot, visit_count = buckets[_hash_cell(cell_column, cell_row)], 0
            while other_slot and visit_count < _MAX_VISITS_PER_CELL:
                other = tracks[other_slot]
                offset = _compute_offset(track, other, scale)
                if dot(offset, offset) < max_gate**2 and other_slot != slot and _find_entry(track, other_slot) < 0:
                    _add_pair(tracks, pairs, slot, other_slot, offset)
                other_slot, visit_count = other.next, visit_count + 1


@inlined
def _find_entry(track: Any, other_slot: int) -> int:
    for k in range(MAX_PAIRS):
        if track.others[k] == other_slot:
            return k
    return -1


@inlined
def _choose_entry(track: Any, pairs: Records, distance: float) -> int:
    """Return a free entry, or else that of the farthest unlinked pair if it is beyond `distance`, or else -1."""
    entry, max_distance = -1, distance + _LINK_PREFERENCE_METRES
    for k in range(MAX_PAIRS):
        if not track.others[k]:
            return k
        pair = pairs[track.pair_indices[k]]
        if not pair.is_linked and pair.distance > max_distance:
            entry, max_distance = k, pair.distance
    return entry


@inlined
def _add_pair(tracks: Records, pairs: Records, slot: int, other_slot: int, offset: complex) -> None:
    """Two tracks of one sensor are two objects, unless one starts where the other has just ended: a succession."""
    track, other = tracks[slot], tracks[other_slot]
    distance, is_succession = norm(offset) / _get_gate_factor(track, other), _have_common_sensor(track, other)
    is_other_young = other.fix_t - other.first_t < _YOUNG_SECONDS
    if is_succession and (is_other_young or not other.fix_t < track.first_t == track.fix_t):
        return
    if distance > (_SUCCESSOR_GATE if is_succession else _PAIR_GATE):
        return
    k, other_k = _choose_entry(track, pairs, distance), _choose_entry(other, pairs, distance)
    if k < 0 or other_k < 0:
        return
    for own_slot, entry, partner_slot in ((slot, k, other_slot), (other_slot, other_k, slot)):
        member = tracks[own_slot]
        if member.others[entry]:
            _remove_pair(tracks, own_slot, entry)
        member.others[entry], member.pair_indices[entry] = partner_slot, slot * MAX_PAIRS + k
        member.sample_t[entry] = member.fix_t
    pair = pairs[slot * MAX_PAIRS + k]
    pair.offset, pair.distance, pair.variance = offset if slot < other_slot else -offset, distance, 0.0
    pair.velocity_difference, pair.height_difference, pair.outlier_seconds = 0j, 0.0, 0.0
    pair.sample_count, pair.velocity_count, pair.height_count, pair.outlier_count = 0, 0, 0, 0
    # Without a velocity, the offset includes the motion between the two fixes.
    pair.sample_count += track.has_velocity or other.has_velocity
    pair.is_linked, pair.is_succession = False, is_succession
    # Two older tracks that meet were apart until now, so they need longer to be linked.
    pair.score = 0.0 if is_other_young or track.fix_t - track.first_t < _YOUNG_SECONDS else _MIN_SCORE


@inlined
def _remove_pair(tracks: Records, slot: int, k: int) -> None:
    other = tracks[tracks[slot].others[k]]
    other.others[_find_entry(other, slot)] = 0
    tracks[slot].others[k] = 0


@inlined
def _unlink_pair(pair: Any, other_slot: int, has_parted: bool, result: Any) -> None:
    if pair.is_linked:
        index = 0
        while result.unlinked[index]:
            index += 1
        result.unlinked[index], result.has_parted[index] = other_slot, has_parted
    pair.is_linked = False


@inlined
def _update_pair(tracks: Records, pairs: Records, slot: int, k: int, result: Any) -> None:
    """Take a sample if both tracks have a new fix, so that the slower sensor's errors count once."""
    track = tracks[slot]
    other_slot, pair, seconds = track.others[k], pairs[track.pair_indices[k]], track.fix_t - track.sample_t[k]
    other = tracks[other_slot]
    other_k = _find_entry(other, slot)
    if track.received < max(track.settling_end, other.settling_end) and not pair.is_succession:
        track.sample_t[k] = track.fix_t
    elif seconds > _PAIR_TIMEOUT_SECONDS:
        _remove_pair(tracks, slot, k)
    elif pair.is_succession:
        if track.first_t < other.first_t:  # The predecessor has not ended.
            _unlink_pair(pair, other_slot, False, result)
            _remove_pair(tracks, slot, k)
        else:
            pair.is_linked = seconds >= _MAX_EXTRAPOLATION_SECONDS
    elif other.fix_t > other.sample_t[other_k]:
        offset = _compute_offset(track, other, _get_scale(track))
        if math.isnan(offset.real):
            return
        track.sample_t[k], other.sample_t[other_k] = track.fix_t, other.fix_t
        sign, seconds = 1.0 if slot < other_slot else -1.0, min(seconds, _MAX_SAMPLE_SECONDS)
        is_within, is_beyond = _add_sample(pair, track, other, sign, offset, seconds)
        if is_beyond:
            _unlink_pair(pair, other_slot, pair.score >= _ESTABLISHED_SCORE, result)
            pair.score = max(min(pair.score, 0.0) - seconds, _MIN_SCORE)
            if norm(offset) > _DISCARD_GATE * _get_gate_factor(track, other):
                _remove_pair(tracks, slot, k)
            return
        if is_within:
            pair.score = min(pair.score + seconds, _ESTABLISHED_SCORE)
        if pair.is_linked or (is_within and pair.score >= _LINK_SCORE and pair.sample_count >= _MIN_SAMPLE_COUNT):
            has_rival = _has_better_rival(tracks, pairs, slot, k) or _has_better_rival(
                tracks, pairs, other_slot, other_k
            )
            if has_rival or _have_common_sensor(track, other):
                _unlink_pair(pair, other_slot, False, result)
            else:
                pair.is_linked = True


@inlined
def _add_sample(pair: Any, track: Any, other: Any, sign: float, offset: complex, seconds: float) -> tuple[bool, bool]:
    """Update the averages. Return whether the pair is within the link gates, and whether beyond the part gates."""
    factor, min_gain = _get_gate_factor(track, other), seconds / (_AVERAGING_SECONDS + 3 * seconds)
    residual = sign * offset - pair.offset
    if pair.is_linked and norm(offset) > _OUTLIER_GATE * factor + 2 * math.sqrt(pair.variance):
        pair.outlier_count, pair.outlier_seconds = pair.outlier_count + 1, pair.outlier_seconds + seconds
        return False, pair.outlier_count >= 3 and pair.outlier_seconds >= _MIN_OUTLIER_SECONDS
    pair.outlier_count, pair.outlier_seconds, pair.sample_count = 0, 0.0, pair.sample_count + 1
    gain = max(min_gain, 1 / pair.sample_count)
    pair.offset += gain * residual
    if pair.sample_count > 1:
        pair.variance += gain * (dot(residual, residual) - pair.variance)
    if track.has_velocity and other.has_velocity:
        pair.velocity_count += 1
        velocity_residual = sign * (track.velocity - other.velocity) - pair.velocity_difference
        pair.velocity_difference += max(min_gain, 1 / pair.velocity_count) * velocity_residual
    if not math.isnan(track.height + other.height):
        pair.height_count += 1
        height_residual = sign * (track.height - other.height) - pair.height_difference
        pair.height_difference += max(min_gain, 1 / pair.height_count) * height_residual

    speed, mean_offset = norm(track.velocity), pair.offset
    if speed > 0:
        direction = track.velocity / speed
        allowance = min(speed * _LATENCY_SECONDS, _MAX_LATENCY_METRES * factor**2)
        mean_offset -= direction * min(max(dot(mean_offset, direction), -allowance), allowance)
    # An aircraft's altitude is barometric, so its gate in height grows faster.
    distance, height = norm(mean_offset) / factor, abs(pair.height_difference) / factor**3
    pair.distance = math.hypot(distance, height / 2)
    standard_error = math.sqrt(pair.variance * gain) / factor
    # A young filter's velocity is poor.
    velocity_gate = _LINK_VELOCITY_GATE * (factor + 3 / max(pair.velocity_count, 1))
    is_within = distance < _LINK_GATE and height < _LINK_HEIGHT_GATE and norm(pair.velocity_difference) < velocity_gate
    is_beyond = distance > _PART_GATE + standard_error or height > _PART_HEIGHT_GATE
    return is_within, is_beyond and pair.sample_count >= _MIN_SAMPLE_COUNT


@inlined
def _has_better_rival(tracks: Records, pairs: Records, slot: int, k: int) -> bool:
    """Return whether another current track of the same sensor as the partner in entry `k` matches `slot` better."""
    track = tracks[slot]
    pair = pairs[track.pair_indices[k]]
    for j in range(MAX_PAIRS):
        if j == k or not track.others[j] or track.fix_t - track.sample_t[j] > _MAX_EXTRAPOLATION_SECONDS:
            continue
        rival = pairs[track.pair_indices[j]]
        if rival.is_succession or not (rival.is_linked or rival.score > 0):
            continue
        margin = _LINK_PREFERENCE_METRES * (int(rival.is_linked) - int(pair.is_linked))
        if rival.distance - margin < pair.distance and _have_common_sensor(
            tracks[track.others[j]], tracks[track.others[k]]
        ):
            return True
    return False
