"""The incident monitor as a stage of `BatchProcessor`, between the engine and the publisher."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import structlog
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamer.engine.step_result import Step
from streamer.incidents.annotations import annotate_step
from streamer.incidents.incident import IncidentUpdate, SensorUpdate
from streamer.incidents.monitor import IncidentMonitor, MonitorOutput
from streamer.service.decoder import Batch

_ERROR_LOG_INTERVAL_SECONDS = 60
_COUNTED_KINDS = ("opened", "escalated", "closed")

log = structlog.get_logger()


class StepAnnotator(Protocol):
    """What `BatchProcessor` requires of the stage. See `IncidentStage`."""

    def process_step(self, step: Step, batch: Batch, *, is_replayed: bool = False) -> None: ...

    def annotate_current_step(self, step: Step) -> None: ...

    def create_snapshot(self) -> dict[str, Any] | None: ...

    def restore_snapshot(self, snapshot: dict[str, Any]) -> None: ...


class IncidentStage:
    """Annotates each step, and passes its updates to `on_updates`. It is a Prometheus collector.

    An exception in the monitor is logged and counted, and stops neither beliefs nor other tracks' incidents.
    """

    def __init__(self, monitor: IncidentMonitor) -> None:
        self.monitor = monitor
        self.on_updates: Callable[[Sequence[IncidentUpdate | SensorUpdate]], None] = lambda updates: None
        """Also called for replayed steps, so the receiver must ignore an update that it already has."""
        self._update_counts: Counter[str] = Counter()
        self._error_count, self._next_log_time = 0, 0.0
        monitor.on_error = self.record_error

    def process_step(self, step: Step, batch: Batch, *, is_replayed: bool = False) -> None:
        """Apply and annotate `step`, which the engine returned for `batch`. A replayed step is not counted."""
        try:
            output = self.monitor.process_step(step, batch.events, batch.heartbeats)
        except Exception as error:
            self.record_error(error)
            self.annotate_current_step(step)
        else:
            self.submit_output(output, is_replayed=is_replayed)

    def submit_output(self, output: MonitorOutput, *, is_replayed: bool = False) -> None:
        """Count the updates of `output`, and pass them to `on_updates`."""
        if output.incident_updates or output.sensor_updates:
            if not is_replayed:
                self._update_counts.update(update.kind for update in output.incident_updates)
            self.on_updates([*output.incident_updates, *output.sensor_updates])

    def annotate_current_step(self, step: Step) -> None:
        """Give each row of `step`, as `Engine.current` returns it, the annotations of its track's last belief."""
        annotate_step(step, self.monitor.get_annotations(step.track))

    def create_snapshot(self) -> dict[str, Any]:
        return self.monitor.create_snapshot()

    def restore_snapshot(self, snapshot: dict[str, Any]) -> None:
        self.monitor.restore_snapshot(snapshot)

    def log_configuration(self) -> None:
        rules = [rule.text for rule in self.monitor.rules]
        log.info("incident rules loaded", rules=rules, authorizations=len(self.monitor.authorized))

    def record_error(self, error: Exception) -> None:
        self._error_count += 1
        if (now := time.monotonic()) >= self._next_log_time:
            self._next_log_time = now + _ERROR_LOG_INTERVAL_SECONDS
            log.error("the incident monitor failed, and may miss an incident", count=self._error_count, exc_info=error)

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics for a Prometheus scrape."""
        updates = CounterMetricFamily("streamer_incidents", "Changes of incidents by kind.", labels=["kind"])
        for kind in _COUNTED_KINDS:
            updates.add_metric([kind], self._update_counts[kind])
        yield updates
        yield CounterMetricFamily("streamer_incident_errors", "Exceptions in the monitor.", self._error_count)
        for name, description, count in (
            ("incidents_open", "Open incidents.", len(self.monitor.open_incidents)),
            ("sensors_silent", "Sensors that are reported as silent.", len(self.monitor.silent_sensors)),
            ("authorizations", "Rows of the authorized list.", len(self.monitor.authorized)),
        ):
            yield GaugeMetricFamily(f"streamer_{name}", description, count)
