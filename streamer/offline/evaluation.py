"""Scores a model on labelled data with the engine that the service runs, directly or by cross-validation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamer.engine.engine import Engine
from streamer.engine.events import Frame
from streamer.errors import InputError, format_unknown_name, format_value
from streamer.learning.column_roles import Columns
from streamer.learning.fitting.dataset import Examples, Progress, ignore_progress, mask_values
from streamer.learning.fitting.discretization import sanitize_state_names
from streamer.learning.fitting.folds import assign_grouped_folds, find_single_group_states
from streamer.learning.fitting.metrics import Beliefs, Score, compute_score
from streamer.maths.array_types import Bools, Ints
from streamer.model.model import Model
from streamer.model.result import NO_VERDICT, Result
from streamer.names import find_name
from streamer.site.binding import MISSING_SITE_WARNING
from streamer.site.zones import Site

_BATCH = 4096


def score_model(
    examples: Examples, model: Model, report_progress: Progress = ignore_progress, *, site: Site | None = None
) -> Score:
    """Score the model's output that is named like the label, or its only output, against the labels."""
    examples = align_states(examples, model)
    beliefs, notes = predict_beliefs(examples, model, report_progress, site=site)
    return compute_score(replace(examples, notes=examples.notes + notes), beliefs)


def cross_validate(examples: Examples, fit: Callable[[Examples], Model], folds: int = 5, seed: int = 0) -> Score:
    """Score every group with a model that `fit` returns for the other folds, and pool the predictions."""
    group_count = len(np.unique(examples.group[examples.truth >= 0]))
    if group_count < 2:
        raise InputError(f"{examples.source}: cross-validation needs two groups or more; add tracks, or change --group")
    fold = assign_grouped_folds(examples.truth, examples.group, min(folds, group_count), np.random.default_rng(seed))
    pooled = _create_vacuous_beliefs(len(examples), len(examples.states))
    notes = [f"{fold.max() + 1} folds of {group_count:,} groups"]
    notes += [
        f"only one group is {format_value(examples.states[index])}, so it is never learned"
        for index in find_single_group_states(examples.truth, examples.group)
    ]
    for fold_index in range(fold.max() + 1):
        rows = np.flatnonzero(fold == fold_index)
        model = fit(examples.select_rows(fold != fold_index))
        beliefs, fold_notes = predict_beliefs(examples.select_rows(rows), model)
        state_indices = _map_state_indices(examples, model)
        columns = np.array(
            [
                state_indices.index(index) if index in state_indices else -1
                for index in range(beliefs.probability.shape[1])
            ]
            + [NO_VERDICT]
        )
        pooled.probability[rows] = np.pad(beliefs.probability, ((0, 0), (0, 1)))[:, state_indices]
        pooled.verdict[rows], pooled.ignorance[rows] = columns[beliefs.verdict], beliefs.ignorance
        notes += [note for note in fold_notes if note != MISSING_SITE_WARNING or note not in notes]
    return compute_score(replace(examples, notes=examples.notes + notes), pooled)


def _resolve_output(examples: Examples, model: Model) -> str:
    output = find_name(examples.label, model.outputs) or find_name(examples.label.rpartition(".")[2], model.outputs)
    if output is None and len(model.outputs) > 1:
        raise InputError(
            f"model {model.name}: {format_unknown_name('output', examples.label, model.outputs)}; name the"
            " label after one"
        )
    return output or model.outputs[0]


def _map_state_indices(examples: Examples, model: Model) -> list[int]:
    """Return the model's index of each state of `examples`, or -1 if the model lacks it."""
    states = model.states[_resolve_output(examples, model)]
    names = zip(examples.states, sanitize_state_names(examples.states), strict=True)
    matches = [find_name(label, states) or find_name(name, states) for label, name in names]
    return [-1 if name is None else states.index(name) for name in matches]


def align_states(examples: Examples, model: Model) -> Examples:
    """Return `examples` encoded with the model's states first, followed by the states that the model lacks."""
    states, codes = list(model.states[_resolve_output(examples, model)]), _map_state_indices(examples, model)
    for index, code in enumerate(codes):
        if code < 0:
            codes[index] = len(states)
            states.append(examples.states[index])
    return replace(examples, states=states, truth=np.array([*codes, -1])[examples.truth])


def predict_beliefs(
    examples: Examples, model: Model, report_progress: Progress = ignore_progress, *, site: Site | None = None
) -> tuple[Beliefs, list[str]]:
    """Return the beliefs after each row, in the model's states, and notes on invalid values and rejected rows."""
    output = _resolve_output(examples, model)
    values, notes = _select_valid_values(examples, model)
    if examples.t is None:
        if site:
            raise InputError(f"--site: {examples.source} has no tracks; add track and time columns, or omit --site")
        return _predict_cases(examples, values, model, output), notes

    beliefs = _create_vacuous_beliefs(len(examples), len(model.states[output]))
    engine = Engine(model, site=site)
    applied = np.zeros(len(examples), bool)
    rejection_count, first_reason = 0, ""
    for start in range(0, len(examples), _BATCH):
        batch = slice(start, start + _BATCH)
        frame = Frame(
            list(map(str, examples.track[batch].tolist())),
            examples.t[batch],
            {name: column[batch] for name, column in values.items()},
            "" if examples.sensor is None else examples.sensor[batch].tolist(),
            {name: column[batch] for name, column in examples.ages.items() if name in values} or None,
            None if examples.stage is None or not model.stages else examples.stage[batch].tolist(),
        )
        step = engine.step([frame])
        if step.refused:
            rejection_count, first_reason = rejection_count + len(step.refused), first_reason or step.refused[0].reason
        if step.lacks_site and MISSING_SITE_WARNING not in notes:
            notes.append(MISSING_SITE_WARNING)
        report_progress(_BATCH / len(examples))
        if len(step):
            rows = start + np.asarray(step.frame_row)
            applied[rows] = True
            _store_result(beliefs, rows, step.results[output])
    if rejection_count:
        notes.append(f"{rejection_count:,} readings were rejected, the first because: {first_reason}")
    rows = np.flatnonzero(~applied)
    source_rows = _find_last_applied_rows(applied, examples.track)[rows]
    for column in (beliefs.probability, beliefs.verdict, beliefs.ignorance):
        column[rows] = column[source_rows]
    return beliefs, notes


def _predict_cases(examples: Examples, values: Columns, model: Model, output: str) -> Beliefs:
    """Infer each independent case in its own stage, or else in the model's first stage."""
    beliefs = _create_vacuous_beliefs(len(examples), len(model.states[output]))
    stages = np.full(len(examples), None) if examples.stage is None else examples.stage
    for stage in dict.fromkeys(stages.tolist()):
        stage_rows = np.flatnonzero(stages == stage)
        for rows in np.split(stage_rows, range(_BATCH, len(stage_rows), _BATCH)):
            try:
                result = model.infer({name: column[rows] for name, column in values.items()}, stage)[output]
            except InputError as error:
                raise InputError(f"{examples.source}: {error}") from None
            _store_result(beliefs, rows, result)
    return beliefs


def _store_result(beliefs: Beliefs, rows: Ints, result: Result) -> None:
    beliefs.probability[rows], beliefs.verdict[rows] = result.probability, result.verdict
    beliefs.ignorance[rows] = result.ignorance


def _find_last_applied_rows(applied: Bools, track: Ints) -> Ints:
    """Return, for each row, the last row of its track that the engine applied, or else the track's first row."""
    return np.maximum.accumulate(np.where(applied | (np.diff(track, prepend=-1) != 0), np.arange(len(track)), 0))


def _create_vacuous_beliefs(row_count: int, state_count: int) -> Beliefs:
    return Beliefs(
        np.full((row_count, state_count), 1 / state_count), np.full(row_count, NO_VERDICT), np.ones(row_count)
    )


def _select_valid_values(examples: Examples, model: Model) -> tuple[Columns, list[str]]:
    """Return the model's fields and notes. An invalid value, such as an unknown category, becomes missing."""
    values, notes = {}, []
    for name, column in examples.values.items():
        if name in model.fields:
            row_errors: dict[int, str] = {}
            model.columns.all[model.columns.index[name]].encode_column(column, row_errors)
            values[name] = mask_values(column, list(row_errors)) if row_errors else column
            if row_errors:
                notes.append(
                    f"{len(row_errors):,} values counted as missing, the first because: {row_errors[min(row_errors)]}"
                )
    return values, notes
