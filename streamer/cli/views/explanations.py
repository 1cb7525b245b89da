"""The output of `replay --explain`."""

from streamer.cli.options import format_for_terminal
from streamer.engine.engine import Engine
from streamer.model.explain.explanation import explain_published
from streamer.offline.reports.clock import format_event_time


def print_explanations(engine: Engine) -> None:
    """Print the reasons for the published verdicts of each track."""
    for belief in engine.current():
        track, stage = belief["track"], belief["stage"]
        time = format_event_time(belief["t"])
        print(format_for_terminal(f"{track} at {time}{f', in stage {stage}' if stage else ''}:"))
        if zone := belief.get("zone"):
            relation = "Inside" if zone["inside"] else f"{zone['distance']:,.0f} m from"
            print(format_for_terminal(f"  {relation} zone {zone['name']}."))
        published = engine.current([track]).results
        for explanation in explain_published(engine.model, published, stage, engine.observations(track)).values():
            print(format_for_terminal(f"  {' '.join(explanation.text)}"))
