"""Intent and threat verdicts of `uav` on held-out simulated flights: python -m benchmarks.site_recognition

Scores use the published verdict. A null verdict counts as wrong, and is also reported separately.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from streamer import Engine, Frame, load_model
from streamer.cli.options import print_table
from streamer.site.loader import parse_site
from support.site_tracks import (
    INTENT_BY_MANOEUVRE,
    MANOEUVRE_CYCLE,
    SENSORS,
    Flight,
    generate_scenarios,
    observe_flight,
)

MIN_TRACK_AGE_SECONDS = 45
INTENTS = tuple(dict.fromkeys(INTENT_BY_MANOEUVRE.values()))
OUTPUTS = "intent", "threat"


@dataclass(frozen=True)
class TrackVerdicts:
    """The verdicts after each reading of one flight by one sensor."""

    flight: Flight
    t: np.ndarray
    intent: np.ndarray
    threat: np.ndarray


def run_tracks(engine, flights, readings):
    """Run `readings`, one dict of columns for each flight, in time order: a frame for each second."""
    flight_indices = np.repeat(np.arange(len(flights)), [len(columns["t"]) for columns in readings])
    values = {name: np.concatenate([columns[name] for columns in readings]) for name in readings[0]}
    t = values.pop("t")
    verdicts = {name: np.full(len(t), None) for name in OUTPUTS}
    for second in np.unique(np.floor(t)):
        rows = np.flatnonzero(np.floor(t) == second)
        tracks = [f"track-{index}" for index in flight_indices[rows]]
        step = engine.step([Frame(tracks, t[rows], {name: column[rows] for name, column in values.items()})])
        if len(step) != len(rows) or step.ignored:
            raise RuntimeError(f"{len(rows)} readings at t={second} gave {step}, ignored fields {step.ignored}")
        for name in OUTPUTS:
            verdicts[name][rows[step.frame_row]] = step.results[name].state
    masks = (flight_indices == index for index in range(len(flights)))
    return [
        TrackVerdicts(flight, t[mask], verdicts["intent"][mask], verdicts["threat"][mask])
        for flight, mask in zip(flights, masks, strict=True)
    ]


def collect_verdicts(model, seed, track_count):
    """A list of TrackVerdicts for each sensor."""
    rng, tracks_by_sensor = np.random.default_rng(seed).spawn(1)[0], defaultdict(list)
    for geometry, flights in generate_scenarios(seed, track_count):
        site = parse_site(geometry.to_geojson())
        observations = [observe_flight(rng, geometry, flight) for flight in flights]
        for sensor in SENSORS:
            readings = [observation[sensor] for observation in observations]
            tracks_by_sensor[sensor] += run_tracks(Engine(model, site=site), flights, readings)
    return tracks_by_sensor


def count_intent_verdicts(tracks):
    """The number of readings with each verdict, from MIN_TRACK_AGE_SECONDS after each track's first reading."""
    return Counter(
        verdict for track in tracks for verdict in track.intent[track.t - track.t[0] >= MIN_TRACK_AGE_SECONDS]
    )


def compute_verdict_fractions(tracks):
    counts = count_intent_verdicts(tracks)
    return {verdict: counts[verdict] / counts.total() for verdict in (*INTENTS, None)}


def compute_warning_times(intruders):
    """Seconds from the first `high` to the true entry, for the intruders that were at `high` before it."""
    high_times = ((track.flight.entry_time - track.t[track.threat == "high"]) for track in intruders)
    return [times[0] for times in high_times if len(times) and times[0] > 0]


def count_high_tracks(tracks):
    return sum("high" in track.threat for track in tracks)


def format_fraction(count, total):
    return f"{count / total:.1%} ({count}/{total})"


def summarize_sensor(tracks):
    """The formatted value for each (measure, target)."""
    fractions = {
        intent: compute_verdict_fractions([track for track in tracks if track.flight.intent == intent])
        for intent in INTENTS
    }
    accuracy = np.mean([fractions[intent][intent] for intent in INTENTS])
    null_fraction = np.mean([fractions[intent][None] for intent in INTENTS])
    intruders = [track for track in tracks if track.flight.entry_time is not None]
    harmless = [track for track in tracks if track.flight.entry_time is None]
    warning_times = compute_warning_times(intruders)
    high_at_entry_count = sum(track.threat[track.t < track.flight.entry_time][-1] == "high" for track in intruders)
    null_threat_fraction = np.mean([verdict is None for track in tracks for verdict in track.threat])
    return {
        (f"intent from {MIN_TRACK_AGE_SECONDS} s: balanced accuracy", ">= 0.900"): f"{accuracy:.3f}",
        ("  null verdicts, balanced", ""): f"{null_fraction:.1%}",
        ("intruders at high before entry", "100%"): format_fraction(len(warning_times), len(intruders)),
        ("  at high on the last reading before entry", ""): format_fraction(high_at_entry_count, len(intruders)),
        ("  median warning time", ""): f"{np.median(warning_times):.1f} s" if warning_times else "-",
        ("  minimum warning time", ""): f"{min(warning_times):.1f} s" if warning_times else "-",
        ("harmless tracks ever at high", "<= 2%"): format_fraction(count_high_tracks(harmless), len(harmless)),
        ("null threat verdicts, all readings", ""): f"{null_threat_fraction:.1%}",
    }


def print_confusion_table(sensor, tracks):
    """A row for each intent, followed by a row for each of its manoeuvres if it has several."""
    rows = []
    for intent in INTENTS:
        groups = {intent: [track for track in tracks if track.flight.intent == intent]}
        for manoeuvre in (name for name, label in INTENT_BY_MANOEUVRE.items() if label == intent != name):
            groups[f"  {manoeuvre}"] = [track for track in tracks if track.flight.manoeuvre == manoeuvre]
        for label, group in groups.items():
            fractions = compute_verdict_fractions(group)
            cells = (f"{fraction:.3f}" for fraction in (fractions[intent], *fractions.values()))
            rows.append((label, len(group), *cells, count_high_tracks(group)))
    header = "truth", "tracks", "recall", *(f"as {intent}" for intent in INTENTS), "null", "tracks ever at high"
    print()
    print_table(header, rows, f"{sensor}: fractions of readings from {MIN_TRACK_AGE_SECONDS} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--tracks", type=int, default=960, help="the number of flights, each seen by every sensor")
    parser.add_argument("--model", default="uav", help="a model file, or the name of a shipped model")
    arguments = parser.parse_args()
    if arguments.tracks < len(MANOEUVRE_CYCLE):
        parser.error(f"--tracks is {arguments.tracks}; {len(MANOEUVRE_CYCLE)} or more are needed for every manoeuvre")
    model = load_model(arguments.model)
    if missing_outputs := [name for name in OUTPUTS if name not in model.outputs]:
        parser.error(f"--model {arguments.model} lacks the outputs {missing_outputs}")
    tracks_by_sensor = collect_verdicts(model, arguments.seed, arguments.tracks)
    summaries = [summarize_sensor(tracks_by_sensor[sensor]) for sensor in SENSORS]
    rows = [(*key, *(summary[key] for summary in summaries)) for key in summaries[0]]
    print_table(("measure", "target", *SENSORS), rows, f"{arguments.tracks} simulated flights, seed {arguments.seed}")
    for sensor in SENSORS:
        print_confusion_table(sensor, tracks_by_sensor[sensor])


if __name__ == "__main__":
    main()
