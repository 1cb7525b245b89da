"""The result of `streamer evaluate`: flights, unreadable logs, groups and the comparison with a baseline."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from streamer.model.model import Model
from streamer.offline.flights.comparison import (
    Difference,
    Group,
    GroupKey,
    Sample,
    compare_samples,
    create_sample,
    summarize_groups,
)
from streamer.offline.flights.log_evaluation import LogResult
from streamer.offline.flights.rating import get_output_ranks
from streamer.offline.flights.requirements import Requirement
from streamer.offline.flights.results import Flight, LogError
from streamer.offline.reports.belief_history import list_final_outputs

MAX_SHOWN_OUTPUTS = 4
REQUIREMENT_FAILED, UNREADABLE_INPUT = 1, 2
"""Exit statuses."""


@dataclass
class Evaluation:
    model: Model
    group_by: GroupKey | None = None
    fail_if_worse: bool = False
    flights: list[Flight] = field(default_factory=list)
    errors: list[LogError] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """About the logs that were read, including the baseline's."""
    comparison: list[Difference] = field(default_factory=list)

    @property
    def shown_outputs(self) -> list[str]:
        """The outputs that tables and reports show. JSON and CSV results have all."""
        return list_final_outputs(self.model)[:MAX_SHOWN_OUTPUTS]

    @property
    def scored_outputs(self) -> list[str]:
        """The outputs by whose scores flights are grouped and compared."""
        output_ranks = get_output_ranks(self.model)
        return [name for name in self.shown_outputs if name in output_ranks]

    def add_results(self, results: Iterable[LogResult], requirements: Sequence[Requirement]) -> None:
        """Add the results of logs, and check `requirements` on their flights."""
        for flight in self._extract_flights(results):
            flight.requirements = [requirement.check_flight(flight) for requirement in requirements]
            self.flights.append(flight)

    def compare_with_baseline(self, results: Iterable[LogResult], stored_samples: Sequence[Sample]) -> None:
        """Compare the flights with the baseline, which is the flights of `results` and the `stored_samples`."""
        baseline = [*self._create_samples(self._extract_flights(results)), *stored_samples]
        current = self._create_samples(self.flights)
        self.comparison = compare_samples(baseline, current, self.scored_outputs, self.model.stages)

    def list_groups(self) -> list[Group]:
        """Return the mean scores by `group_by`, if that is set."""
        return summarize_groups(self._create_samples(self.flights), self.scored_outputs) if self.group_by else []

    def list_gated_differences(self) -> list[Difference]:
        """Return the differences that `fail_if_worse` tests: those over all whole flights."""
        return [entry for entry in self.comparison if self.fail_if_worse and not entry.stage and not entry.group]

    def list_warnings(self) -> list[str]:
        """Return the errors of unreadable logs, and then the warnings about the others."""
        return [f"not evaluated: {error.error}" for error in self.errors] + self.warnings

    def list_failures(self) -> list[str]:
        """Describe each failed requirement, and each difference that fails `fail_if_worse`."""
        return [
            f"{flight.name}: {result}" for flight in self.flights for result in flight.requirements if not result.passed
        ] + [str(entry) for entry in self.list_gated_differences() if entry.fails_gate]

    def get_exit_status(self) -> int:
        return UNREADABLE_INPUT if self.errors else REQUIREMENT_FAILED if self.list_failures() else 0

    def to_json(self) -> dict[str, Any]:
        return {
            "flights": [flight.to_json() for flight in self.flights],
            "errors": list(map(asdict, self.errors)),
            "groups": list(map(asdict, self.list_groups())),
            "comparison": list(map(asdict, self.comparison)),
            "model": {"name": self.model.name, "fingerprint": self.model.fingerprint},
        }

    def _create_samples(self, flights: Iterable[Flight]) -> list[Sample]:
        return [create_sample(flight, self.group_by) for flight in flights]

    def _extract_flights(self, results: Iterable[LogResult]) -> list[Flight]:
        """Record the errors and the warnings of `results`, and return their flights."""
        flights = []
        for result in results:
            if isinstance(result, LogError):
                self.errors.append(result)
            else:
                flights += result
                self.warnings += result[0].warnings
        return flights
