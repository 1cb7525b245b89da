"""The inputs of a plan: the readings of a batch of cases, and findings (likelihoods and masses)."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from streamer.maths.array_types import Bools, Floats, Ints


@dataclass(slots=True)
class Observations:
    """The readings of each input. `values` has shape (sensor_count, input_count, case_count).

    Sensors that have a value come first. `effective_reliability`, of the same shape, is reliability times freshness.
    `freshness`, shape (input_count, case_count), is the maximum over the sensors. None means 1 for both.
    """

    values: Floats
    effective_reliability: Floats | None = None
    freshness: Floats | None = None

    def select_cases(self, rows: Ints) -> "Observations":
        """Return a copy with the cases at the indices `rows`."""
        effective_reliability, freshness = (
            None if array is None else array.take(rows, axis=-1)
            for array in (self.effective_reliability, self.freshness)
        )
        return Observations(self.values.take(rows, axis=-1), effective_reliability, freshness)

    def replace_cells(self, cell_mask: Bools, values: Floats | float) -> "Observations":
        """Return a copy in which each cell of `cell_mask`, shape (input_count, case_count), has a single reading.

        The reading is taken from `values`, with freshness and reliability 1. NaN clears the cell.
        """
        new_values = np.where(cell_mask, np.nan, self.values)
        np.copyto(new_values[0], values, where=cell_mask)
        if self.effective_reliability is None or self.freshness is None:
            return Observations(new_values)
        is_present = new_values == new_values
        return Observations(
            new_values,
            np.where(cell_mask, is_present, self.effective_reliability),
            np.where(cell_mask, is_present[0], self.freshness),
        )


@dataclass(slots=True)
class Findings:
    """Evidence other than readings.

    `likelihoods` has shape (state_count, case_count) per node; `masses` has shape (case_count,) per root and focal set.
    """

    likelihoods: Mapping[str, Floats] = field(default_factory=dict)
    masses: Mapping[str, Mapping[int, Floats]] = field(default_factory=dict)

    def select_cases(self, rows: Ints) -> "Findings":
        """Return a copy with the cases at the indices `rows`."""
        return Findings(
            {name: likelihood[:, rows] for name, likelihood in self.likelihoods.items()},
            {name: {mask: mass[rows] for mask, mass in sets.items()} for name, sets in self.masses.items()},
        )


NO_FINDINGS = Findings()
