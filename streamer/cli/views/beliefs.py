"""Live beliefs on standard output: a table on a terminal, and plain lines anywhere else."""

from __future__ import annotations

import heapq
import math
import re
import sys
import time
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from streamer.cli.options import format_for_terminal

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

    from streamer.tools.belief_monitor import BeliefMonitor, TrackStatus, Verdict, ZoneStatus

REDRAW_SECONDS = 0.25
REPEAT_SECONDS = 5
"""The interval, in event time, at which an unchanged track is printed again."""
HIGHLIGHT_SECONDS = 3
LIKELY_ENTRY_PROBABILITY = 0.5

_ColumnKind = Literal["name", "text", "number"]


class _Column(NamedTuple):
    header: str
    cells: list[Text]
    kind: _ColumnKind


class _Layout(NamedTuple):
    bar_width: int
    has_probability: bool
    gap: int


LAYOUTS = (_Layout(10, True, 3), _Layout(5, True, 2), _Layout(0, True, 2), _Layout(0, True, 1), _Layout(0, False, 1))
"""From the widest to the narrowest."""


async def display_beliefs(monitor: BeliefMonitor) -> None:
    """Display the monitor's tracks until cancelled."""
    import asyncio

    from rich.console import Console
    from rich.live import Live

    console = Console()
    if not console.is_terminal or console.is_dumb_terminal:
        _LinePrinter(monitor)
        while True:
            await asyncio.sleep(REDRAW_SECONDS)
            sys.stdout.flush()
    table = _TableRenderer(monitor)
    with Live(console=console, auto_refresh=False) as live:
        while True:
            live.update(table.draw(console.width, console.height), refresh=True)
            await asyncio.sleep(REDRAW_SECONDS)


class _LinePrinter:
    def __init__(self, monitor: BeliefMonitor) -> None:
        self._last_printed: dict[str, TrackStatus] = {}
        monitor.on_update, monitor.on_expiry = self._print_update, self._print_expiry

    def _print_update(self, status: TrackStatus) -> None:
        last_printed = self._last_printed.get(status.track)
        if (
            last_printed is None
            or status.differs_from(last_printed)
            or abs(status.t - last_printed.t) >= REPEAT_SECONDS
        ):
            self._last_printed[status.track] = status
            cells = [status.track, f"t={status.t:.1f}", *([f"stage={status.stage}"] if status.stage else [])]
            for output, (state, probability) in status.verdicts.items():
                cells.append(f"{output}=unknown" if state is None else f"{output}={state} ({probability:.2f})")
            if zone := status.zone:
                details = ", entry in ".join(filter(None, [_format_distance(zone), _format_entry(zone)]))
                cells.append(f"zone={zone.name} ({details})")
            print(format_for_terminal("  ".join(cells)))

    def _print_expiry(self, track: str) -> None:
        self._last_printed.pop(track, None)
        print(format_for_terminal(f"{track}  expired"))


class _TableRenderer:
    def __init__(self, monitor: BeliefMonitor) -> None:
        self._monitor = monitor
        self._verdict_cells: dict[tuple[str, str], tuple[str | None, float]] = {}
        """The verdict in each cell, and the monotonic time at which its highlight ends."""
        self._column_widths: dict[tuple[_Layout, int, str], int] = {}
        """The widest cell so far of each column, so that the layout is stable between redraws."""

    def draw(self, width: int, height: int) -> RenderableType:
        from rich.console import Group
        from rich.text import Text

        now = time.monotonic()
        statuses = heapq.nsmallest(
            max(height - 8, 1), self._monitor.tracks.values(), lambda status: _get_urgency_key(status, now)
        )
        table = self._build_table(statuses, width, now) if statuses else Text("Waiting for beliefs.")
        return Group(table, Text(f"\n{self._format_summary(len(statuses))}", "dim"))

    def _build_table(self, statuses: list[TrackStatus], width: int, now: float) -> RenderableType:
        """Use the first of LAYOUTS that fits `width`. If none does, Rich truncates the track and zone names."""
        from rich.table import Table
        from rich.text import Text

        self._record_verdicts(statuses, now)
        for layout in LAYOUTS:
            columns, widths = self._build_columns(statuses, layout, now), []
            for index, (header, cells, _) in enumerate(columns):
                key = layout, index, header
                cell_widths = (cell.cell_len for cell in [Text(header), *cells])
                self._column_widths[key] = max(self._column_widths.get(key, 0), *cell_widths)
                widths.append(self._column_widths[key])
            if sum(widths) + layout.gap * (len(widths) - 1) <= width:
                break
        table = Table(box=None, padding=(0, layout.gap, 0, 0), pad_edge=False, header_style="bold underline")
        for (header, _, kind), column_width in zip(columns, widths, strict=True):
            table.add_column(
                Text(header),
                justify="right" if kind == "number" else "left",
                no_wrap=kind != "name",
                min_width=None if kind == "name" else column_width,
            )
        for status, *cells in zip(statuses, *(column.cells for column in columns), strict=True):
            table.add_row(*cells, style="dim" if _is_stale(status, now) else None)
        return table

    def _record_verdicts(self, statuses: list[TrackStatus], now: float) -> None:
        previous, self._verdict_cells = self._verdict_cells, {}
        for status in statuses:
            for output, (state, _) in status.verdicts.items():
                previous_state, highlight_until = previous.get((status.track, output), (state, 0))
                self._verdict_cells[status.track, output] = (
                    state,
                    highlight_until if previous_state == state else now + HIGHLIGHT_SECONDS,
                )

    def _build_columns(self, statuses: list[TrackStatus], layout: _Layout, now: float) -> list[_Column]:
        from rich.text import Text

        def build_column(header: str, values: Iterable[str | None], kind: _ColumnKind) -> _Column:
            return _Column(
                header, [Text(format_for_terminal(value), no_wrap=True, overflow="ellipsis") for value in values], kind
            )

        columns = [build_column("track", (status.track for status in statuses), "name")]
        if any(stages := [status.stage for status in statuses]):
            columns.append(build_column("stage", stages, "text"))
        for output in dict.fromkeys(output for status in statuses for output in status.verdicts):
            cells = [
                _format_verdict(
                    status.verdicts[output], layout, is_new=now < self._verdict_cells[status.track, output][1]
                )
                if output in status.verdicts
                else Text()
                for status in statuses
            ]
            columns.append(_Column(format_for_terminal(output), cells, "text"))
        if any(zones := [status.zone for status in statuses]):
            columns.append(build_column("zone", (zone.name if zone else "" for zone in zones), "name"))
            columns.append(
                build_column("distance", (_format_distance(zone) if zone else "" for zone in zones), "number")
            )
            columns.append(build_column("entry", (_format_entry(zone) if zone else "" for zone in zones), "number"))
        return [*columns, build_column("age", (_format_age(status, now) for status in statuses), "number")]

    def _format_summary(self, visible_count: int) -> str:
        monitor = self._monitor
        parts = [
            f"{visible_count} of {len(monitor.tracks):,} tracks",
            f"service {'on' if any(monitor.workers.values()) else 'off'}line",
        ]
        if monitor.unreadable_count:
            parts.append(f"{monitor.unreadable_count:,} unreadable messages")
        return "; ".join([*parts, "Ctrl-C stops"])


def _format_verdict(verdict: Verdict, layout: _Layout, is_new: bool) -> Text:
    from rich.text import Text

    if verdict.state is None:
        return Text("unknown", "dim italic")
    filled = sum(verdict.probability >= (step + 0.5) / layout.bar_width for step in range(layout.bar_width))
    return Text.assemble(
        ("━" * filled, "cyan"),
        ("╌" * (layout.bar_width - filled), "dim"),
        " " if layout.bar_width else "",
        f"{verdict.probability:.2f} " if layout.has_probability else "",
        (format_for_terminal(verdict.state), "bold reverse" if is_new else "bold"),
    )


def _format_distance(zone: ZoneStatus) -> str:
    if zone.inside:
        return "inside"
    return f"{zone.distance:.0f} m" if zone.distance < 10_000 else f"{zone.distance / 1000:.0f} km"


def _format_entry(zone: ZoneStatus) -> str:
    return "" if zone.inside or zone.time_to_entry is None else f"{zone.time_to_entry:.0f} s"


def _format_age(status: TrackStatus, now: float) -> str:
    if status.received_time is None:
        return "retained"
    return f"{now - status.received_time:.0f} s{', stale' if _is_stale(status, now) else ''}"


def _is_stale(status: TrackStatus, now: float) -> bool:
    return status.received_time is not None and now - status.received_time > status.valid_for


def _get_urgency_key(status: TrackStatus, now: float) -> tuple[bool, float, float, str]:
    """Sort tracks inside a zone first, then likely entries by time, then the rest by distance. Stale ones go last."""
    seconds = distance = math.inf
    if zone := status.zone:
        distance = zone.distance
        if zone.inside:
            seconds = -1
        elif zone.time_to_entry is not None and zone.entry_probability >= LIKELY_ENTRY_PROBABILITY:
            seconds = zone.time_to_entry
    return _is_stale(status, now), seconds, distance, _get_natural_sort_key(status.track)


@lru_cache(2**17)
def _get_natural_sort_key(track: str) -> str:
    """Return a key under which uav-2 sorts before uav-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), track)
