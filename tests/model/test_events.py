"""The `events` section of a model file."""

import pytest

from streamer import InputError, load_model
from tests.models import create_model

SECTIONS = {
    "outputs": ["level"],
    "inputs": {"motor": {"states": ["good", "bad"]}, "upright": {"states": ["yes", "no"]}, "mass": {}},
    "bayesian": {"motor": {"prior": [0.9, 0.1]}, "level": {"states": ["A", "B"], "weights": {"motor": 1}}},
}


def test_the_fingerprint_of_a_model_without_events_is_unchanged():
    assert load_model("autonomy-paper").fingerprint == "a8725b4e"


def test_an_input_that_only_an_event_uses_gets_no_warning():
    model = create_model(**SECTIONS, events={"tumble": {"field": "upright", "to": "no", "caps": {"level": "B"}}})
    assert not model.warnings


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"field": "uprigt"}, "did you mean 'upright'"),
        ({"field": "mass"}, "unknown input with states 'mass'"),
        ({"to": ["no", "maybe"]}, "unknown state 'maybe'"),
        ({"caps": {"motor": "bad"}}, "unknown graded output 'motor'"),
        ({"caps": {"level": "C"}}, "unknown level 'C'"),
    ],
)
def test_an_unknown_name_in_an_event_is_an_error(overrides, message):
    with pytest.raises(InputError, match=message):
        create_model(**SECTIONS, events={"tumble": {"field": "upright", "to": "no", **overrides}})
