"""Commands that fit a model to labelled data, and score a model."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamer.cli.console import print_diagnostics, validate_output_path
from streamer.cli.elicitation_options import IgnoreOption
from streamer.cli.options import DateOrderOption, JsonOption, format_for_terminal, is_day_first, print_json, print_table
from streamer.cli.views.scores import print_score
from streamer.errors import InputError, format_value

if TYPE_CHECKING:
    from streamer.learning.fitting.dataset import Examples
    from streamer.model.schema.motion import SiteSpec

commands = typer.Typer()

_DataArgument = Annotated[Path, typer.Argument(help="A table of tracks or of plain cases, or a recording.")]
_LabelOption = Annotated[
    str, typer.Option(help="The column, or the entry of a recording's `truth`, that holds the answer.")
]
_GroupOption = Annotated[
    str | None, typer.Option(help="Rows with the same value here are never split; by default, those of a track.")
]
_SiteOption = Annotated[
    str | None,
    typer.Option(help="LAT,LON, or X,Y where the data has those: adds range, closing speed and aspect to this point."),
]
_MinSpeedOption = Annotated[
    float,
    typer.Option(min=0, max=1000, help="In m/s. Slower readings, as of a taxiing aircraft, give no motion features."),
]
_SeedOption = Annotated[int, typer.Option(min=0, help="The same seed and data give the same result.")]


@commands.command()
def fit(
    data: _DataArgument,
    label: _LabelOption,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    group: _GroupOption = None,
    ignore: IgnoreOption = None,
    site: _SiteOption = None,
    min_speed: _MinSpeedOption = 0,
    start: Annotated[
        str | None, typer.Option(help="A model whose tables for the label are the starting point.")
    ] = None,
    inputs: Annotated[
        int | None, typer.Option(min=1, max=200, help="The maximum input count; fewer serve faster.")
    ] = None,
    description: Annotated[str, typer.Option(help="Goes into the model: its purpose, credit and limits.")] = "",
    seed: _SeedOption = 0,
    date_order: DateOrderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Learn an evidence network from labelled tracks or cases."""
    from streamer.learning.fitting.dataset import read_examples
    from streamer.learning.fitting.pipeline import Settings, fit_model
    from streamer.model.model import load_model
    from streamer.model_io.editor import save_model

    validate_output_path("--out", out, data, Path(start) if start else None)
    start_model = load_model(start) if start else None
    examples = read_examples(data, label, group, ignore or (), start=start_model, day_first=is_day_first(date_order))
    print_diagnostics(*examples.notes)
    settings = Settings(out.stem, description, seed, inputs, _parse_site(site, examples), start_model, min_speed)
    with _show_progress("Fitting") as advance:
        fitted = fit_model(examples, settings, advance)
    model = save_model(out, fitted.text)
    print_diagnostics(*fitted.warnings)
    if as_json:
        summary = {
            "output": model.outputs[0],
            "states": model.states[model.outputs[0]],
            "inputs": list(model.spec.inputs),
        }
        print_json({"model": str(out), **summary, "columns": examples.notes, "warnings": fitted.warnings})
        return
    nodes = model.network.evidence
    print_table(["node", "from"], [(name, ", ".join(node.parents)) for name, node in nodes.items()])
    print(
        f"Wrote {format_for_terminal(out)}. For figures on held-out groups, run `streamer score` with this"
        " data and no --model."
    )


@commands.command()
def score(
    data: _DataArgument,
    label: _LabelOption,
    model: Annotated[
        str | None, typer.Option("--model", "-m", help="The model to score; without one, `fit` is cross-validated.")
    ] = None,
    group: _GroupOption = None,
    folds: Annotated[int, typer.Option(min=2, max=100, help="The folds of the cross-validation.")] = 5,
    ignore: IgnoreOption = None,
    site: Annotated[
        str | None,
        typer.Option(help="With --model, a GeoJSON or ED-269 file of zones; without, LAT,LON or X,Y as for `fit`."),
    ] = None,
    min_speed: _MinSpeedOption = 0,
    seed: _SeedOption = 0,
    report: Annotated[
        Path | None, typer.Option(help="Also write the confusion matrix and calibration plot as one HTML file.")
    ] = None,
    date_order: DateOrderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure accuracy, calibration and stability on labelled data."""
    from streamer.learning.fitting.dataset import read_examples
    from streamer.model.model import Model, load_model, parse_model
    from streamer.offline import evaluation as scoring
    from streamer.offline.reports.html import write_score_report
    from streamer.site.binding import load_site_for_model

    site_path = Path(site) if model and site else None
    if site_path and not site_path.exists() and re.fullmatch(r"[-+.\d\s]+,[-+.\d\s]+", str(site)):
        raise InputError(
            f"--site {format_value(site)}: with --model, give a site file; LAT,LON is for cross-validation"
        )
    if model and min_speed:
        raise InputError("--min-speed is for cross-validation; with --model, set `motion.min_speed` in the model file")
    if report:
        validate_output_path("--report", report, data, Path(model) if model else None, site_path)
    loaded_model = load_model(model) if model else None
    loaded_site = load_site_for_model(site_path, loaded_model) if loaded_model else None
    if loaded_site:
        print_diagnostics(*(f"warning: {warning}" for warning in loaded_site.warnings))
    examples = read_examples(data, label, group, ignore or (), loaded_model, day_first=is_day_first(date_order))
    if loaded_model:
        with _show_progress("Scoring") as advance:
            result = scoring.score_model(examples, loaded_model, advance, site=loaded_site)
    else:
        from streamer.learning.fitting.pipeline import Settings, fit_model

        settings = Settings(seed=seed, site=_parse_site(site, examples), min_speed=min_speed)
        with _show_progress("Cross-validating") as advance:

            def fit_fold(training_examples: "Examples") -> Model:
                return parse_model(
                    fit_model(training_examples, settings, lambda fraction: advance(fraction / folds)).text
                )

            result = scoring.cross_validate(examples, fit_fold, folds, seed)
    print_diagnostics(*result.notes)
    if report:
        write_score_report(report, result, data.name, loaded_model.name if loaded_model else None)
    if as_json:
        print_json(result)
    else:
        print_score(result, by_group=group is not None)


def _parse_site(text: str | None, examples: "Examples") -> "SiteSpec | None":
    from streamer.model.schema.motion import SiteSpec

    if not text:
        return None
    if (position_columns := examples.position) is None:
        raise InputError(f"--site: {examples.source} has no tracks with lat and lon, or x and y; omit the option")
    try:
        return SiteSpec.model_validate(dict(zip(position_columns, text.split(","), strict=True)))
    except ValueError:
        raise InputError(
            f"--site {format_value(text)}: give {' and '.join(position_columns)} as two numbers with a comma between; "
            "a site file is for `score --model`"
        ) from None


@contextmanager
def _show_progress(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a progress bar by a fraction of the total."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task(title, total=1)
        yield lambda fraction: progress.advance(task, fraction)
        progress.update(task, completed=1)
