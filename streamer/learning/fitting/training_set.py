"""Samples the training rows of a fit, with every candidate input, their weights and their folds."""

from dataclasses import replace

import numpy as np

from streamer.learning.fitting.dataset import Examples
from streamer.learning.fitting.features import compute_input_columns
from streamer.learning.fitting.folds import assign_grouped_folds, split_single_group_states
from streamer.learning.fitting.table_regression import compute_balanced_weights
from streamer.maths.array_types import Ints
from streamer.model.schema.motion import MotionSpec

_FOLD_COUNT = 4
# Adjacent readings of a track are highly correlated, so tracks need fewer rows.
_MAX_ROWS, _MAX_TRACK_ROWS = 20_000, 4000


class TrainingRows:
    """A sample of the examples and, for tracks, of an augmented copy with the injected faults of a live feed.

    `calibration_examples` is a denser sample without such faults, on which the tables are calibrated.
    """

    def __init__(self, examples: Examples, motion: MotionSpec | None, rng: np.random.Generator) -> None:
        self._rng, has_tracks = rng, examples.t is not None
        examples = replace(examples, group=split_single_group_states(examples.truth, examples.group, _FOLD_COUNT))
        rows = select_evenly_spaced_rows(examples, _MAX_ROWS)
        self.calibration_examples, self.calibration_columns = (
            examples.select_rows(rows),
            compute_input_columns(examples, motion, rows),
        )

        rows = select_evenly_spaced_rows(self.calibration_examples, _MAX_TRACK_ROWS if has_tracks else _MAX_ROWS)
        parts = [
            (
                self.calibration_examples.select_rows(rows),
                {name: column[rows] for name, column in self.calibration_columns.items()},
            )
        ]
        if has_tracks:
            augmented = _inject_feed_faults(examples, rng)
            rows = select_evenly_spaced_rows(augmented, _MAX_TRACK_ROWS // 2)
            parts.append((augmented.select_rows(rows), compute_input_columns(augmented, motion, rows)))
        self.columns = {
            name: np.concatenate([columns[name] for _, columns in parts]) for name in self.calibration_columns
        }
        self.truth = np.concatenate([part.truth for part, _ in parts])
        self.group = group = np.concatenate([part.group for part, _ in parts])
        self.weights = compute_balanced_weights(self.truth, group)

        fold = assign_grouped_folds(
            np.append(self.calibration_examples.truth, self.truth),
            np.append(self.calibration_examples.group, group),
            _FOLD_COUNT,
            rng,
        )
        self.calibration_fold, self.fold = (
            fold[: len(self.calibration_examples)],
            fold[len(self.calibration_examples) :],
        )

    def sample_rows(self, max_rows: int) -> Ints:
        """Draw at most `max_rows` row indices by weight, without replacement."""
        row_count = len(self.weights)
        return self._rng.choice(row_count, min(max_rows, row_count), replace=False, p=self.weights)


def _inject_feed_faults(examples: Examples, rng: np.random.Generator) -> Examples:
    """Return a copy with the faults of a live feed: tracks that start midway, dropped readings and missing values."""
    copy = examples.select_rows(rng.random(len(examples)) < 0.75).drop_random_values(0.2, rng)
    starts = np.flatnonzero(np.diff(copy.track, prepend=-1))
    cuts = np.zeros(len(copy), np.intp)
    cuts[starts] = cuts[rng.integers(starts, np.append(starts[1:], len(copy)))] = 1
    return replace(copy, track=np.cumsum(cuts))


def select_evenly_spaced_rows(examples: Examples, max_rows: int) -> Ints:
    """Return at most `max_rows` sorted indices of labelled rows. The largest groups are downsampled first."""
    rows = np.flatnonzero(examples.truth >= 0)
    if len(rows) <= max_rows:
        return rows
    _, cell, sizes = np.unique(
        examples.group[rows] * len(examples.states) + examples.truth[rows], return_inverse=True, return_counts=True
    )
    sorted_sizes = np.sort(sizes)
    quota = ((max_rows - np.cumsum(sorted_sizes) + sorted_sizes) / np.arange(len(sizes), 0, -1)).max()
    order = np.argsort(cell, kind="stable")
    is_selected = np.diff(np.floor(np.cumsum(np.minimum(quota / sizes, 1)[cell[order]]) + 1e-6), prepend=0) > 0
    return np.asarray(rows[np.sort(order[is_selected])])
