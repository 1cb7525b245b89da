"""Prints a score as terminal tables."""

from typing import TYPE_CHECKING

from streamer.cli.options import format_for_terminal, print_table

if TYPE_CHECKING:
    from streamer.learning.fitting.metrics import Score


def print_score(result: "Score", by_group: bool) -> None:
    """Print the metrics, confusion matrix and calibration bins, and the least accurate groups if `by_group`."""
    metrics = {
        "readings": result.rows,
        "balanced accuracy of the verdict": result.balanced_accuracy,
        "right verdicts (accuracy)": result.accuracy,
        "wrong verdicts": result.wrong,
        "null verdicts": 1 - result.answered,
        "right, of those not null": result.answered_accuracy,
        "balanced accuracy of the top probability": result.top_balanced_accuracy,
        "accuracy of the top probability": result.top_accuracy,
        "log loss": result.log_loss,
        "Brier score": result.brier,
        "calibration error": result.calibration_error,
        "answers above 0.9": result.confident,
        "wrong, of those": result.confident_wrong,
        "mean ignorance": result.ignorance,
        "verdict changes": result.verdict_changes,
        "true changes": result.true_changes,
        "median seconds to the right verdict": result.time_to_right_verdict,
        "episodes that reach it": result.episodes_right,
    }
    print_table(["measure", result.label], [(name, value) for name, value in metrics.items() if value is not None])
    known_state_count = len(result.states) - len(result.unknown_states)
    rows = zip(result.states, result.confusion, result.null_counts, strict=True)
    print()
    print_table(
        ["true \\ verdict", *result.states[:known_state_count], "(null)", "recall"],
        [
            (state, *row[:known_state_count], null_count, result.recall[state])
            for state, row, null_count in rows
            if state in result.recall
        ],
        "Confusion matrix",
    )
    print()
    print_table(
        ["top probability", "readings", "mean", "right"],
        [
            (f"{bucket.low:.1f} to {bucket.high:.1f}", bucket.rows, bucket.confidence, bucket.accuracy)
            for bucket in result.calibration
        ],
        "Calibration",
    )
    if by_group and result.groups:
        worst_groups = sorted(result.groups, key=lambda group: group.accuracy)[:10]
        print()
        print_table(
            ["group", "readings", "accuracy", "with a verdict"],
            [(group.group, group.rows, group.accuracy, group.answered) for group in worst_groups],
            "Least accurate groups",
        )
    if result.unknown_states:
        print(f"\nNot states of the model: {format_for_terminal(', '.join(result.unknown_states))}")
