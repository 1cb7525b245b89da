"""`streamer.replay`: a data frame or a file in, a data frame of beliefs out."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from os import PathLike, fspath
from typing import Any

import pyarrow as pa

from streamer.data_frames import Library, create_data_frame, detect_library, require_library
from streamer.engine.step_result import Step
from streamer.errors import InputError, format_value
from streamer.incidents.replay import replay_incidents
from streamer.incidents.settings import IncidentSettings
from streamer.model.model import Model, load_model
from streamer.offline.belief_table import build_belief_table
from streamer.offline.replay import count_rows, create_replay_engine, replay_batches
from streamer.offline.reports.file_warnings import FileWarnings
from streamer.readers.default_timestamps import NOMINAL_INTERVAL, NominalClock
from streamer.readers.file_reader import Reader
from streamer.readers.input_file import InputFile
from streamer.readers.mapping.source import InputSchema
from streamer.readers.tabular.table_reader import read_data_frame
from streamer.site.binding import MISSING_SITE_WARNING
from streamer.site.loader import load_site
from streamer.site.zones import Site

DATA_FRAME_NAME = "data"
"""The file name in messages about a data frame, and the name of its track if no column gives one."""


def replay(
    data: Any,
    model: Model | str | PathLike[str] = "uav",
    *,
    site: Site | str | PathLike[str] | None = None,
    interval: float = NOMINAL_INTERVAL,
    day_first: bool | None = None,
    library: Library | None = None,
    on_warning: Callable[[str], None] | None = None,
    on_info: Callable[[str], None] = lambda _: None,
) -> Any:
    """Run readings through `model`, as the `replay` command does. Return a data frame with a row for each belief.

    Args:
        data: A pandas or polars DataFrame, a pyarrow Table, or the path of any file that the command reads.
        interval: The seconds between a track's readings, if `data` has no times.
        day_first: Whether a date such as 04/06/2025 starts with the day; None if `data` must show it.
        library: The library of the result. By default it is that of `data`, or pandas for a path.
        on_warning: Called for each row that is left out, and for other losses. By default one warning summarizes them.
        on_info: Called with each assumption, such as the columns and units that were detected.
    """
    is_path, data_library = isinstance(data, str | PathLike), detect_library(data)
    if not is_path and data_library is None:
        raise InputError(f"data: expected a pandas or polars DataFrame, or a path; got a {type(data).__name__}")
    if not 0 < interval < math.inf:
        raise InputError(f"interval: expected a duration above 0; got {format_value(interval)}")
    require_library(library := library or data_library or "pandas")
    model = model if isinstance(model, Model) else load_model(model)
    engine = create_replay_engine(model, site if site is None or isinstance(site, Site) else load_site(fspath(site)))
    collected_warnings, clock = FileWarnings(), NominalClock(interval)
    warn = on_warning or collected_warnings
    name = fspath(data) if is_path else DATA_FRAME_NAME
    tables, counts, ignored_fields, lacks_site = [], Counter[str](), set(), False
    with InputFile(name, warn, None if is_path else b"", day_first=day_first) as file:
        reader = Reader(file, InputSchema.from_model(model), clock, on_info)
        content = reader.open_content() if is_path else reader.open_tables(read_data_frame(file, data))
        batches = replay_batches(reader.read_events(content), engine, warn)
        steps: Iterable[Step] = (step for step, _ in batches)
        if engine.site:
            monitor = IncidentSettings().create_monitor(model, engine.site, engine.max_tracks)
            steps = replay_incidents(monitor, batches, lambda _: None)
        for step in steps:
            tables.append(build_belief_table(step))
            counts.update(count_rows(step))
            ignored_fields |= step.ignored
            lacks_site |= step.lacks_site
    if not counts.pop("beliefs", 0):
        causes = collected_warnings.list_messages() or ["check that it holds measurements for this model"]
        raise InputError("\n".join([f"{name}: no reading that the model {format_value(model.name)} can use", *causes]))
    if losses := [f"{label}: {count:,}" for label, count in counts.items() if count]:
        warn(f"{name}: {', '.join(losses)}")
    if ignored_fields:
        warn(f"{name}: values left out, which are no inputs: {format_value(sorted(ignored_fields))}")
    if lacks_site:
        warn(MISSING_SITE_WARNING.replace("--site FILE", "`site`"))
    if clock.used:
        on_info(f"readings without a time were put {interval:g} s apart on each track")
    for sensor, offset in engine.clock_offsets.items():
        on_info(f"the clock of {format_value(sensor)} was corrected by {-offset:+,.1f} s")
    if messages := collected_warnings.list_messages():
        warnings.warn("\n".join(messages), stacklevel=2)
    return create_data_frame(pa.concat_tables(tables), library)
