"""The output of `evaluate`."""

from streamer.cli.options import format_for_terminal, print_table
from streamer.offline.flights.comparison import Mean
from streamer.offline.flights.evaluation import Evaluation
from streamer.offline.flights.results import Flight

MAX_PRINTED_EVENTS = 12
MAX_PRINTED_LIMITS = 3


def print_evaluation(evaluation: Evaluation) -> None:
    """Print the details of each flight, then a row for each, then the groups and the comparison."""
    outputs, flights = evaluation.shown_outputs, evaluation.flights
    for flight in flights:
        print(*map(format_for_terminal, _describe_flight(flight, outputs)), "", sep="\n")
    if len(flights) > 1:
        print_table(
            ["flight", "note", *outputs, "in flight"],
            (
                [
                    flight.name,
                    flight.headline,
                    *(flight.overall.ratings[name] for name in outputs),
                    _format_duration(flight.overall.seconds),
                ]
                for flight in flights
            ),
        )
    if groups := evaluation.list_groups():
        print()
        print_table(
            [str(evaluation.group_by), "flights", *evaluation.scored_outputs],
            ([group.name, group.flights, *map(_format_mean, group.means.values())] for group in groups),
            "Mean scores, with 95% intervals",
        )
    if evaluation.comparison:
        print()
        print_table(
            ["score", "over", "baseline", "now", "difference", "verdict"],
            (
                [
                    entry.output,
                    entry.stage or entry.group or "all",
                    *(_format_side(side) for side in (entry.baseline, entry.current)),
                    entry.format_difference(),
                    entry.verdict,
                ]
                for entry in evaluation.comparison
            ),
            "Against the baseline, with 95% intervals over flights",
        )


def _describe_flight(flight: Flight, outputs: list[str]) -> list[str]:
    lines = [flight.name + (f": {flight.headline}" if flight.headline else "")]
    if identity := ", ".join(filter(None, (flight.firmware, flight.vehicle))):
        lines.append(f"  {identity}")
    for name in outputs:
        rating = flight.overall.ratings[name]
        limits = ", ".join(f"{limit.indicator} (-{limit.gain:g})" for limit in rating.limiting[:MAX_PRINTED_LIMITS])
        remarks = (
            rating.capped_by and f"capped by {rating.capped_by}",
            flight.overall.seconds and rating.known < 0.95 and f"a verdict for {rating.known:.0%} of the time",
            limits and f"limited by {limits}",
        )
        lines.append("; ".join([f"  {name} {rating}", *(remark for remark in remarks if remark)]))
    unknown_outputs = [name for name, rating in flight.overall.ratings.items() if rating.level is None]
    if flight.overall.seconds and (names := ", ".join(name for name in unknown_outputs if name not in outputs)):
        lines.append(f"  not measured for most of the flight: {names}")
    for stage, period in flight.stages.items():
        ratings = ", ".join(f"{name} {period.ratings[name]}" for name in outputs)
        lines.append(f"  in stage {stage}, {_format_duration(period.seconds)}: {ratings}")
    if flight.events:
        omitted_count = len(flight.events) - MAX_PRINTED_EVENTS
        suffix = f", and {omitted_count:,} more" if omitted_count > 0 else ""
        lines.append(f"  events: {', '.join(map(str, flight.events[:MAX_PRINTED_EVENTS]))}{suffix}")
    return lines


def _format_duration(seconds: float) -> str:
    minutes, remainder = divmod(round(seconds), 60)
    return f"{minutes} min {remainder} s" if minutes else f"{remainder} s"


def _format_mean(mean: Mean) -> str:
    interval = f" ({mean.interval[0]:.1f} to {mean.interval[1]:.1f})" if mean.interval else ""
    return "unknown" if mean.score is None else f"{mean.score:.1f}{interval}"


def _format_side(mean: Mean) -> str:
    return "unknown" if mean.score is None else f"{mean.score:.1f} (n={mean.flights})"
