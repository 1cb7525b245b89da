import numpy as np
import pytest

from streamer.incidents.arrival_order import estimate_track_offsets


@pytest.mark.parametrize("offset", [0, 18, -3600, -1.8e9])
def test_an_offset_is_found_only_in_a_file_in_the_order_of_arrival(offset):
    tracks = np.tile([0, 1, 2], 60)
    times = 1.8e9 + np.arange(180) / 3 + offset * (tracks == 2)
    sensors = (tracks == 2).astype(int)
    assert estimate_track_offsets(times, tracks, sensors) == pytest.approx([0, 0, offset], abs=0.5, rel=0)
    order = np.argsort((tracks + 1) % 3, kind="stable")[::-1]
    assert not estimate_track_offsets(times[order], tracks[order], sensors[order]).any()


def test_a_file_without_rows_has_no_offset():
    assert not estimate_track_offsets(np.empty(0), np.empty(0, int), np.empty(0, int)).any()
