"""A user's model with events, whose levels can be worked out by hand, and recordings for it."""

import json

from typer.testing import CliRunner

from streamer.cli.evaluation import commands

MODEL_TEXT = """
format: 1
name: survey
outputs: {quality: {min_coverage: 0.5}}
inputs:
  tracking: {states: [good, fair, poor], grades: {cuts: [1, 5], en: 0.01}}
  camera: {states: [good, poor]}
  flying: {states: ["no", "yes"]}
  wrecked: {states: ["no", "yes"]}
  lat: {unit: deg}
  lon: {unit: deg}
bayesian:
  tracking: {prior: [0.98, 0.01, 0.01]}
  camera: {prior: [0.99, 0.01]}
  quality:
    states: [C, B, A]
    best: A
    parents: [tracking, camera]
    rows:
      good, good: {A: 1}
      fair, good: {B: 1}
      any, any: {C: 1}
stages: {transit: {}, mapping: {}}
events:
  launch: {field: flying, to: "yes", flight: starts}
  touchdown: {field: flying, to: "no", initial: false, flight: ends}
  wreck: {field: wrecked, to: "yes", flight: ends, critical: true, caps: {quality: C}}
  drift: {field: tracking, to: poor}
"""
SOUND = {"tracking": 0, "camera": "good", "flying": "yes", "wrecked": "no"}
GROUND = {"flying": "no", "camera": "poor"}


def write_flight(path, *phases):
    """Write a recording at 1 Hz from t = 100. A phase is (seconds, changes to SOUND), optionally with a stage."""
    readings = [(changes, *stage) for seconds, changes, *stage in phases for _ in range(seconds)]
    records = (
        {"track": "a", "t": 100 + index, "stage": (*stage, "transit")[0], "values": SOUND | changes}
        for index, (changes, *stage) in enumerate(readings)
    )
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def write_scored_flight(path, score):
    """Write a flight of 50 s at level A or B, whose score is the integer `score`, from 50 to 100."""
    return write_flight(path, (score - 50, {}), (100 - score, {"tracking": 3}), (1, GROUND))


def run_evaluate(*arguments, status=0, model=None):
    """Run the command in this process, with `model` or else the survey model, and check its exit status."""
    if model is None:
        (model := arguments[0].parent / ".survey.yaml").write_text(MODEL_TEXT)
    options = "--model", model, *(() if "--jobs" in arguments else ("--jobs", 1))
    result = CliRunner().invoke(commands, list(map(str, (*arguments, *options))), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def evaluate_to_json(*arguments, **options):
    return json.loads(run_evaluate(*arguments, "--json", **options).stdout)
