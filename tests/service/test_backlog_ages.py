"""Send times of messages that waited in the broker during an outage from T0 + 10 to T0 + 100."""

import pytest

from streamer import Engine, Reading, load_model
from streamer.service.backlog_ages import BacklogAges

T0 = 1.8e9
MODEL = load_model("intent-paper")


class Scenario:
    def __init__(self, origin):
        self.engine, self.origin = Engine(MODEL), origin
        self.ages = BacklogAges(lambda: self.engine.tracks)
        self.ages.record_listening(T0 + 10, 0, is_idle=True)

    def deliver_reading(self, track, sent, received):
        """Return the estimated send time. All times are seconds after T0."""
        self.ages.detect_outage(T0 + received)
        self.ages.record_step(
            self.engine.step([Reading(track, self.origin + sent, {"W": "T"}, received=T0 + received)])
        )
        return self.ages.get_send_time(self.engine.tracks[track]) - T0


@pytest.mark.parametrize("origin", [0, T0, T0 - 3600, T0 + 18])
def test_a_known_track_keeps_its_clock_offset(origin):
    scenario = Scenario(origin)
    assert scenario.deliver_reading("a", 9, 9) == 9
    assert [scenario.deliver_reading("a", sent, 100) for sent in (12, 40, 100)] == [12, 40, 100]


@pytest.mark.parametrize(("origin", "expected"), [(T0, [30, 45]), (500, [10, 25])])
def test_a_new_track_is_exact_on_unix_time_and_otherwise_never_too_young(origin, expected):
    scenario = Scenario(origin)
    assert [scenario.deliver_reading("a", sent, 100) for sent in (30, 45)] == expected


def test_without_a_backlog_a_paused_or_new_clock_is_live():
    scenario = Scenario(0)
    scenario.deliver_reading("a", 9, 9)
    scenario.ages.record_subscription(T0 + 100, 0)
    assert [scenario.deliver_reading(track, 10, 100.5) for track in "ab"] == [100.5, 100.5]


def test_a_sensor_that_queued_its_own_unix_times_is_not_live():
    scenario = Scenario(T0)
    scenario.ages.record_subscription(T0 + 100, 0)
    for now in (100.2, 100.4):
        scenario.ages.record_listening(T0 + now, 0, is_idle=True)
    assert scenario.deliver_reading("a", 50, 101) == 50
