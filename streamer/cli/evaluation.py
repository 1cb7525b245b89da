"""The evaluate command."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamer.cli.console import print_diagnostics, validate_output_path
from streamer.cli.options import DateOrderOption, JsonOption, ModelOption, is_day_first, print_json
from streamer.errors import InputError

if TYPE_CHECKING:
    from streamer.model.model import Model
    from streamer.offline.flights.evaluation import Evaluation
    from streamer.offline.flights.log_evaluation import LogOptions, LogResult

commands = typer.Typer()


class GroupBy(StrEnum):
    VEHICLE = "vehicle"
    FIRMWARE = "firmware"


@commands.command()
def evaluate(
    logs: Annotated[list[Path], typer.Argument(help="Flight logs, tables or recordings, or directories of them.")],
    model: ModelOption = "flight-log",
    require: Annotated[
        list[str] | None,
        typer.Option(help="What each flight must meet: 'autonomy>=III', 'health.score>=70', 'crash==0'; repeatable."),
    ] = None,
    baseline: Annotated[
        list[Path] | None,
        typer.Option(help="Compare with a log, a directory, a quoted pattern or an earlier --json result; repeatable."),
    ] = None,
    fail_if_worse: Annotated[
        bool,
        typer.Option("--fail-if-worse", help="Fail if a score is clearly below the baseline's, or cannot be tested."),
    ] = False,
    group_by: Annotated[GroupBy | None, typer.Option(help="Also give the mean scores of each group.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write a report that compares the flights, as HTML.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write a row for each flight, as CSV.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Write a test case for each flight, as JUnit XML.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Logs to read at a time; by default one a core.")] = None,
    date_order: DateOrderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rate each flight, list its events, and compare flights.

    The exit status is 1 if a requirement fails, and 2 if a log or an option cannot be read.
    """
    from streamer.cli.views.flights import print_evaluation
    from streamer.model.model import load_model, resolve_model_path
    from streamer.offline.flights import exports
    from streamer.offline.flights.evaluation import UNREADABLE_INPUT, Evaluation
    from streamer.offline.flights.log_evaluation import LogOptions
    from streamer.offline.flights.log_paths import expand_paths

    writers = {
        "--report": (report, exports.write_flights_report),
        "--csv": (csv, exports.write_csv),
        "--junit": (junit, exports.write_junit),
    }
    output_paths = {option: path for option, (path, _) in writers.items() if path}
    try:
        if fail_if_worse and not baseline:
            raise InputError("--fail-if-worse needs flights to compare with; add --baseline")
        log_paths, baseline_paths = (
            expand_paths(arguments or (), output_paths.values(), print_diagnostics) for arguments in (logs, baseline)
        )
        reserved_paths = [*log_paths, *baseline_paths, resolve_model_path(model)]
        for option, path in output_paths.items():
            validate_output_path(option, path, *reserved_paths)
            reserved_paths.append(path)
        evaluation = Evaluation(load_model(model), group_by.value if group_by else None, fail_if_worse)
        options = LogOptions(bool(report), is_day_first(date_order))
        _run_evaluation(evaluation, log_paths, baseline_paths, require or (), options, jobs)
        print_diagnostics(*(f"warning: {warning}" for warning in evaluation.list_warnings()))
        if as_json:
            print_json(evaluation.to_json())
        else:
            print_evaluation(evaluation)
        print_diagnostics(*evaluation.list_failures())
        for option, path in output_paths.items():
            writers[option][1](path, evaluation)
    except (InputError, OSError) as error:
        # Status 1, which other commands give for bad input, would look like a failed requirement.
        print_diagnostics(*str(error).splitlines())
        raise typer.Exit(UNREADABLE_INPUT) from None
    raise typer.Exit(evaluation.get_exit_status())


def _run_evaluation(
    evaluation: "Evaluation",
    log_paths: list[Path],
    baseline_paths: list[Path],
    requirement_texts: Sequence[str],
    options: "LogOptions",
    job_count: int | None,
) -> None:
    from streamer.offline.flights.requirements import parse_requirement
    from streamer.offline.flights.stored_results import is_stored_result, read_stored_samples

    model = evaluation.model
    requirements = [parse_requirement(text, model) for text in requirement_texts]
    if (baseline_paths or evaluation.group_by) and not evaluation.scored_outputs:
        raise InputError(
            f"--baseline and --group-by compare scores, and model {model.name} has none; give an output `best`"
        )
    stored_samples, baseline_logs = [], []
    for path in baseline_paths:
        if is_stored_result(path):
            stored_samples += read_stored_samples(path, model, evaluation.group_by)
        else:
            baseline_logs.append(path)
    evaluation.add_results(_evaluate_with_progress("Flights", log_paths, model, options, job_count), requirements)
    if baseline_paths:
        results = _evaluate_with_progress(
            "Baseline", baseline_logs, model, replace(options, with_drawings=False), job_count
        )
        evaluation.compare_with_baseline(results, stored_samples)


def _evaluate_with_progress(
    label: str, paths: list[Path], model: "Model", options: "LogOptions", job_count: int | None
) -> list["LogResult"]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from streamer.offline.flights.parallel import evaluate_logs
    from streamer.threads import count_available_cores

    results = {}
    # Without auto_refresh the bar has no thread, so forking the workers is safe.
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as progress:
        task = progress.add_task(label, total=len(paths))
        for index, result in evaluate_logs(paths, model, options, job_count or count_available_cores()):
            results[index] = result
            progress.update(task, advance=1, refresh=True)
    return [results[index] for index in range(len(paths))]
