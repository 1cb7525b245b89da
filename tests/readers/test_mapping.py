import re
from datetime import UTC, datetime
from pathlib import Path

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from streamer.engine.engine import Engine
from streamer.engine.events import Reading, StageChange
from streamer.errors import InputError
from streamer.model.model import parse_model
from streamer.readers.mapping.topic_mapper import TopicMapper
from streamer.shipped import CONFIGS
from support.flight_log_samples import read_events

MODEL = """
format: 1
name: site
outputs: [threat]
inputs:
  range: {unit: m, states: [near, far], grades: {cuts: [400], en: 50}}
  heat: {states: [cool, hot], grades: {cuts: [40], en: 5}}
  warning: {states: [N, T]}
evidence:
  threat:
    states: [low, high]
    tables: [{parents: [range], rows: {near: high, far: low}}]
stages: {ground: , cruise: }
sources:
"""
RADAR = """
  - topic: site/{sensor}/+/plots
    track: target.id
    time: {from: stamp, unit: ms}
    stage: {from: phase, map: {0|taxi: ground, any: cruise}}
    values:
      range: {from: polar.0, unit: nmi, missing: [-1, lost], age: lag}
      warning: {from: alarm, map: {true: T, false: N}}
"""


def parse_mappings(sources):
    return TopicMapper(parse_model(MODEL + sources))


def test_own_topics_paths_units_and_stages():
    mapped = parse_mappings(RADAR)
    payload = {
        "target": {"id": 7},
        "stamp": 1500,
        "phase": "TAXI",
        "polar": [2, 90],
        "lag": 0.5,
        "alarm": True,
        "heat": 3,
    }
    assert mapped.filters == ["site/+/+/plots"]
    values = {"range": 3704, "warning": "T", "heat": 3}
    assert mapped.map_message("site/north/x/plots", payload, 9) == [
        Reading("7", 1.5, values, "north", {"range": 0.5}, "ground", 9)
    ]
    assert mapped.map_message("site/north/plots", payload, 9) == []


@pytest.mark.parametrize("code", [-1, "-1.0", "LOST", None, "n/a", float("nan")])
def test_not_measured_is_absent(code):
    (reading,) = parse_mappings(RADAR).map_message(
        "site/a/b/plots", {"target": {"id": "a"}, "polar": [code], "alarm": 0}, 9
    )
    assert reading.values == {"warning": "N"}


def test_a_stage_alone_is_a_stage_change_for_its_track_or_for_all():
    events = parse_mappings(RADAR).map_message
    assert events("site/a/b/plots", {"target": {"id": "a"}, "phase": 3}, 9) == [StageChange("a", None, "cruise", 9)]
    assert events("site/a/b/plots", {"phase": 0}, 9) == [StageChange(None, None, "ground", 9)]


def test_a_bare_number_with_the_track_in_the_topic():
    mapped = parse_mappings("  - {topic: 'plant/{track}/#', values: {heat: {from: payload, scale: 0.1, offset: -40}}}")
    assert mapped.map_message("plant/p1/temp/raw", 615, 9) == [Reading("p1", None, {"heat": 21.5}, received=9)]


def test_a_bad_item_spoils_no_other():
    mapped, errors = parse_mappings("  - {topic: scan, each: plots, track: id, values: {range: r}}"), []
    plots = [{"id": "a", "r": 1}, {"id": "b", "r": "near by"}, {"r": 3}, {"id": "d", "r": 4}]
    (frame,) = mapped.map_message("scan", {"t": 5, "plots": plots}, 9, errors.append)
    assert (frame.track, frame.t, frame.values) == (["a", "d"], [5, 5], {"range": [1, 4]})
    assert [error.split(":")[0] for error in errors] == ["item 2, field 'r'", "item 3, field 'id'"]


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        ({"target": {"id": "a"}, "polar": ["far off"]}, "field 'polar.0': 'far off' is not a number"),
        ({"polar": [1]}, "field 'target.id': it is absent"),
        ({"Polar": [1]}, "none of the fields"),
    ],
)
def test_a_bad_message_is_refused_with_its_field(payload, message):
    with pytest.raises(InputError, match=message):
        parse_mappings(RADAR).map_message("site/a/b/plots", payload, 9)


KEYS = st.sampled_from(
    ["target", "id", "stamp", "phase", "polar", "lag", "alarm", "heat", "aircraft", "now", "hex", "lat", 1]
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.binary(max_size=2)
ANYTHING = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=12
)
BOTH = parse_mappings(RADAR + "  - {topic: adsb, feed: readsb, values: {range: {from: lat, mask: 6}}}")


@given(ANYTHING, st.sampled_from(["site/a/b/plots", "adsb"]))
@settings(derandomize=True, max_examples=300, deadline=None)
def test_any_payload_gives_events_or_an_input_error(payload, topic):
    try:
        events = BOTH.map_message(topic, payload, 9)
    except InputError as error:
        assert str(error)
    else:
        assert all(event.received == 9 for event in events)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{values: {rnage: r}}", "source 1: unknown input 'rnage'; did you mean 'range'"),
        ("{values: {range: {from: r, unit: kn}}}", "range: 'kn' cannot be converted to 'm'"),
        ("{values: {range: {from: r, unit: fet}}}", "unknown unit 'fet'; did you mean 'feet'"),
        ("{values: {heat: {from: h, unit: ft}}}", "heat: .*the input has no `unit`"),
        ("{values: {warning: {from: w, map: {1: X}}}}", "warning: unknown state 'X'"),
        ("{stage: {from: s, map: {1: cruse}}}", "unknown stage 'cruse'"),
        ("{feed: reads}", "unknown feed 'reads'; did you mean 'readsb'"),
        ("{values: {range: {unit: m}}}", "give either `from`"),
        ("{topic: $share/group/a/b}", "a shared subscription"),
        ("{topic: a/b#}", "must each be a whole level"),
    ],
)
def test_a_faulty_source_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        parse_mappings(f"  - {source}")


def test_one_mapping_serves_messages_tables_and_json_lines(tmp_path):
    model = parse_model(MODEL + RADAR)
    payloads = [
        {"target": {"id": "a"}, "stamp": 1000, "phase": 0, "polar": [0.5], "alarm": False, "heat": 20.5},
        {"target": {"id": "b"}, "stamp": 2000, "phase": 1, "polar": ["lost"], "alarm": True, "heat": 41},
    ]
    (tmp_path / "a.csv").write_text(
        "Target.ID;stamp;phase;polar.0;alarm;Heat\na;1000;0;0,5;FALSE;20,5\nb;2000;1;lost;TRUE;41\n"
    )
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(map(orjson.dumps, payloads)))
    live = [event for payload in payloads for event in TopicMapper(model).map_message("site//b/plots", payload, 9)]
    assert [(event.t, event.values) for event in live] == [
        (1, {"range": 926, "warning": "N", "heat": 20.5}),
        (2, {"warning": "T", "heat": 41}),
    ]
    for name in ("a.csv", "a.jsonl"):
        readings, errors = read_events(tmp_path / name, model)
        assert [(r.track, r.t, r.stage, r.values) for r in readings] == [
            (r.track, r.t, r.stage, r.values) for r in live
        ]
        assert not errors


def test_a_table_needs_a_mapping_only_for_its_unusual_columns(tmp_path):
    model = parse_model(MODEL + "  - values: {heat: {from: oil, missing: 999}}")
    (path := tmp_path / "a.csv").write_text("MMSI,time_ms,range_km,oil\n211,500,1.5,999\n211,1500,1.4,50\n")
    assert [(r.track, r.t, r.values) for r in read_events(path, model)[0]] == [
        ("211", 0.5, {"range": 1500}),
        ("211", 1.5, {"range": 1400, "heat": 50}),
    ]


def test_a_model_changes_one_rule_of_a_shipped_feed(tmp_path):
    shipped = (CONFIGS / "models" / "flight-log.yaml").read_text()
    example = shipped[shipped.index("# sources:") :]
    model = parse_model(shipped + "".join(line[2:] + "\n" for line in example.splitlines()))
    (path := tmp_path / "a.csv").write_text(
        "time,GPS_RAW_INT.fix_type,RADIO_STATUS.rssi,RADIO_STATUS.remrssi\n0,3,60,90\n"
    )
    assert read_events(path, model)[0][0].values == approx({"gps_fix": "3D", "radio_signal": 90})


def test_the_examples_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "mappings.md").read_text()
    payload, radar, receiver, _ = re.findall(r"```(?:json|yaml)\n(.*?)```", manual, re.S)
    uav = (CONFIGS / "models" / "uav.yaml").read_text()
    (reading,) = TopicMapper(parse_model(uav + radar)).map_message("site/north/plots", orjson.loads(payload), 9)
    assert reading == Reading("7", 1.5, {"range": 3704, "warning": "threat"}, "north", {"range": 0.5}, "S0", 9)
    snapshot = {"now": 5, "aircraft": [{"hex": "a", "alt_baro": 900, "alt_geom": 1000}]}
    (frame,) = TopicMapper(parse_model(uav + receiver)).map_message("adsb/roof/aircraft", snapshot, 9)
    assert (frame.sensor, frame.values["altitude"]) == (["roof"], [304.8])


@pytest.mark.parametrize("zone", [0, -11, -10, 5.75, 12, 13, 14])
def test_live_times_of_day_run_on_past_midnight_in_any_zone(zone):
    mapped, midnight = parse_mappings("  - topic: plots"), datetime(2026, 3, 14, tzinfo=UTC).timestamp()
    engine, times = Engine(parse_model(MODEL + "  - topic: plots")), []
    for second, clock in enumerate(["23:59:58", "23:59:59", "00:00:00", "00:00:01"], -2):
        received = midnight - 3600 * zone + second + 0.4 * (-1) ** second
        (belief,) = engine.step(mapped.map_message("plots", {"track": "a", "time": clock, "range": 100}, received))
        times.append(belief["t"])
    assert [t - times[2] for t in times] == [-2, -1, 0, 1]
    assert times[2] == midnight or not -10 <= zone <= 13


def test_a_live_time_of_day_keeps_the_date_that_is_given_with_it():
    mapped = parse_mappings("  - {topic: plots, time: {from: day, plus: clock}}")
    (reading,) = mapped.map_message(
        "plots", {"track": "a", "day": "1970-01-03", "clock": "00:01:00", "range": 1}, 1.8e9
    )
    assert reading.t == 2 * 86_400 + 60
