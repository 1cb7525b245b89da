"""Fits a model file to labelled examples: feature extraction, discretization, table regression and calibration."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from streamer.errors import InputError, format_value
from streamer.learning.column_roles import Columns
from streamer.learning.fitting.calibration import (
    SHARPNESS_CANDIDATES,
    HeldOutPredictions,
    calibrate_output,
    compute_column_novelty,
    compute_familiar_ranges,
)
from streamer.learning.fitting.dataset import Examples, Progress, ignore_progress
from streamer.learning.fitting.discretization import Partition, discretize_column, sanitize_state_names
from streamer.learning.fitting.expert_prior import ExpertPrior
from streamer.learning.fitting.features import (
    build_candidate_motion,
    compute_median_episode_seconds,
    compute_min_track_seconds,
    has_converged,
)
from streamer.learning.fitting.folds import find_single_group_states
from streamer.learning.fitting.metrics import compute_log_losses
from streamer.learning.fitting.network_builder import (
    MAX_JOINT_STATES,
    FittedNetwork,
    group_inputs,
    sharpen_support_results,
)
from streamer.learning.fitting.table_regression import (
    PLAIN_PRIORS,
    TRACK_PRIORS,
    JointFit,
    Prior,
    Tables,
    compute_balanced_weights,
    softmax,
)
from streamer.learning.fitting.timing_settings import add_timing_sections
from streamer.learning.fitting.training_set import TrainingRows
from streamer.learning.fitting.transfer import compute_transfer_weight
from streamer.learning.mic import mic_with
from streamer.maths.array_types import Bools, Floats
from streamer.model.model import Model, parse_model
from streamer.model.schema.model import FORMAT_VERSION
from streamer.model.schema.motion import FIELDS, SiteSpec
from streamer.model_io.yaml_writer import format_model_yaml

MAX_STATES = 32
DEFAULT_TRACK_INPUT_COUNT = 24
DEFAULT_PLAIN_INPUT_COUNT = 64
_MAX_INPUT_STATE_PRODUCT = 400
_CANDIDATE_COUNT = 160
_RIDGE_CANDIDATES = (4e-5, 2e-4, 1e-3)
_EXPERT_RELIABILITY_CANDIDATES = (0.99, 0.8, 0.4)
# MIC's time grows nearly as the square of the rows.
_MIC_ROWS, _GROUPING_ROWS = 600, 250


@dataclass(frozen=True)
class Settings:
    name: str = "fitted"
    description: str = ""
    seed: int = 0
    inputs: int | None = None
    site: SiteSpec | None = None
    start: Model | None = None
    min_speed: float = 0


class FitResult(NamedTuple):
    text: str
    warnings: list[str]


class _Hyperparameters(NamedTuple):
    prior: Prior
    ridge: float
    expert_reliability: float


def fit_model(examples: Examples, settings: Settings, report_progress: Progress = ignore_progress) -> FitResult:
    """Fit a model to `examples`, and return its YAML text and any warnings."""
    experts = ExpertPrior(settings.start, examples.label) if settings.start else None
    examples = experts.relabel_examples(examples) if experts else _restrict_to_observed_states(examples)
    warnings = [
        f"only one group is {format_value(examples.states[state])}, so the model may be too sure of it; add more"
        for state in find_single_group_states(examples.truth, examples.group)
    ]
    fitter = _ModelFitter(examples, settings, experts, report_progress)
    return FitResult(format_model_yaml(fitter.build_document()), warnings)


def _restrict_to_observed_states(examples: Examples) -> Examples:
    """Return `examples` with only the states that occur in them, under valid state names."""
    observed = np.unique(examples.truth[examples.truth >= 0])
    location = f"{examples.source}: column {format_value(examples.label)}"
    if len(observed) < 2:
        raise InputError(f"{location} has only one label in the rows to fit; give examples of two or more")
    if len(observed) > MAX_STATES:
        raise InputError(
            f"{location} has {len(observed):,} labels, and the limit is {MAX_STATES}; group them into classes"
        )
    truth = np.where(examples.truth < 0, -1, np.searchsorted(observed, examples.truth))
    return replace(examples, states=sanitize_state_names(examples.states[index] for index in observed), truth=truth)


class _ModelFitter:
    def __init__(
        self, examples: Examples, settings: Settings, experts: ExpertPrior | None, report_progress: Progress
    ) -> None:
        self._examples, self._settings, self._experts, self._report_progress = (
            examples,
            settings,
            experts,
            report_progress,
        )
        self._has_tracks = examples.t is not None
        self._max_inputs = settings.inputs or (
            DEFAULT_TRACK_INPUT_COUNT if self._has_tracks else DEFAULT_PLAIN_INPUT_COUNT
        )
        if len(examples.states) > MAX_JOINT_STATES:
            # The non-conflict mass, 1 - K, must not underflow.
            self._max_inputs = min(self._max_inputs, _MAX_INPUT_STATE_PRODUCT // len(examples.states))
        self._motion = build_candidate_motion(examples, settings.site, settings.min_speed)
        if experts:
            self._motion = experts.merge_motion(self._motion, settings.site)
        self._data = TrainingRows(examples, self._motion, np.random.default_rng(settings.seed))
        report_progress(0.1)

        self._plausibility = np.ones((len(self._data.truth), len(examples.states)))
        self._expert_partitions: dict[str, Partition] = {}
        if experts:
            self._plausibility, self._expert_partitions = experts.evaluate_columns(self._data.columns)
        derived = self._motion.list_derived_inputs() if self._motion else []
        names = [name for name in self._data.columns if not self._has_tracks or name not in FIELDS or name in derived]
        sample = self._data.sample_rows(_MIC_ROWS)
        if not names:
            raise InputError(f"{examples.source}: no column can be a feature; a position requires both coordinates")
        relevance = mic_with([self._data.columns[name][sample] for name in names], self._data.truth[sample].astype(str))
        self._relevance = {
            names[index]: relevance[index]
            for index in np.argsort(-relevance)[: max(_CANDIDATE_COUNT, self._max_inputs)]
        }
        report_progress(0.1)

    def _create_joint_fit(self, prior: Prior) -> JointFit:
        state_count = len(self._examples.states)
        cloud_count = (
            prior.cloud_count if state_count <= MAX_JOINT_STATES else min(max(prior.cloud_count, 2 * state_count), 30)
        )
        partitions = {
            name: self._expert_partitions.get(name)
            or discretize_column(self._data.columns[name], self._data.weights, cloud_count)
            for name in self._relevance
        }
        if all(len(part.states) < 2 for part in partitions.values()):
            raise InputError(f"{self._examples.source}: no feature varies in the labelled rows; add rows or columns")
        data, transfer = self._data, dict.fromkeys(partitions, 1.0)
        # If every row is its own group, no input can identify a group.
        if len(np.unique(data.group)) < len(data.group):
            transfer = {
                name: compute_transfer_weight(part.codes, data.truth, data.group, data.weights)
                for name, part in partitions.items()
            }
        return JointFit(partitions, self._relevance, transfer, prior)

    def _compute_expert_offset(self, reliability: float) -> Floats:
        return np.log(1 - reliability + reliability * self._plausibility)

    def _fit_tables(self, joint: JointFit, parameters: _Hyperparameters, rows: Bools, max_inputs: int) -> Tables:
        targets = np.eye(len(self._examples.states))[self._data.truth]
        return joint.fit_tables(
            rows,
            targets,
            self._data.weights,
            self._compute_expert_offset(parameters.expert_reliability),
            parameters.ridge,
            max_inputs,
        )

    def _select_hyperparameters(self) -> _Hyperparameters:
        """Select the hyperparameters that minimize the cross-validated log loss of tables over all candidate inputs."""
        reliabilities = _EXPERT_RELIABILITY_CANDIDATES if self._experts else (0.0,)
        priors = TRACK_PRIORS if self._has_tracks else PLAIN_PRIORS
        losses = {}
        for prior in priors:
            joint = self._create_joint_fit(prior)
            for ridge, reliability in product(_RIDGE_CANDIDATES, reliabilities):
                parameters, scores = _Hyperparameters(prior, ridge, reliability), np.empty(self._plausibility.shape)
                for fold in np.unique(self._data.fold):
                    held_out = self._data.fold == fold
                    scores[held_out] = self._fit_tables(
                        joint, parameters, ~held_out, len(self._relevance)
                    ).compute_scores(joint.partitions, held_out)
                tempered = (
                    softmax(sharpness * scores + self._compute_expert_offset(reliability))
                    for sharpness in SHARPNESS_CANDIDATES
                )
                losses[parameters] = min(
                    self._data.weights @ compute_log_losses(probability, self._data.truth) for probability in tempered
                )
                self._report_progress(0.4 / (len(priors) * len(_RIDGE_CANDIDATES) * len(reliabilities)))
        return min(losses, key=losses.__getitem__)

    def _fit_network(
        self, joint: JointFit, parameters: _Hyperparameters, rows: Bools
    ) -> tuple[FittedNetwork, dict[str, Floats]]:
        """Fit a network to `rows`, and return it with its familiar ranges."""
        label, states = self._examples.label, self._examples.states
        tables = self._fit_tables(joint, parameters, rows, self._max_inputs)
        training_columns = {name: self._data.columns[name][rows] for name in self._select_range_inputs(tables)}
        experts = self._experts.build_sections() if self._experts else {}
        network = FittedNetwork(label, states, joint.partitions, tables, experts, parameters.expert_reliability)
        return network, compute_familiar_ranges(training_columns, self._data.truth[rows], len(states))

    def _select_range_inputs(self, tables: Tables) -> list[str]:
        """Return the inputs that get familiar ranges.

        With an expert model there are none, since it also covers values outside the training data. A feature whose
        window the tracks do not fill has none, since longer tracks have other values.
        """
        if self._experts:
            return []
        if self._motion is None:
            return list(tables.rows)
        features, track_seconds = self._motion.features, compute_min_track_seconds(self._examples)
        return [name for name in tables.rows if name not in features or has_converged(features[name], track_seconds)]

    def _infer_results(self, network: FittedNetwork, sharpness: float, columns: Columns) -> Floats:
        """Compile `network` at `sharpness`, and return its result matrix for `columns`."""
        header = {"format": FORMAT_VERSION, "name": "fold", "outputs": {network.label: {"conflict": "per-table"}}}
        model = parse_model(format_model_yaml(header | network.build_sections(sharpness)), "the fitted model")
        return model.infer({name: columns[name] for name in model.fields if name in columns})[network.label].matrix

    def _predict_held_out(self, joint: JointFit, parameters: _Hyperparameters) -> HeldOutPredictions:
        examples, folds = self._data.calibration_examples, np.unique(self._data.calibration_fold)
        fold_fits = []
        for fold in folds:
            held_out = self._data.calibration_fold == fold
            columns: Columns = {name: column[held_out] for name, column in self._data.calibration_columns.items()}
            fold_fits.append((held_out, columns, *self._fit_network(joint, parameters, self._data.fold != fold)))
            self._report_progress(0.1 / len(folds))

        @cache
        def infer_results(sharpness: float) -> Floats:
            result_matrix = np.empty((3 * len(examples.states) + 3, len(examples)))
            for held_out, columns, network, _ in fold_fits:
                result_matrix[:, held_out] = self._infer_results(network, sharpness, columns)
            return result_matrix

        # Compilation dominates the time of a fit with many states. Experts' tables are not sharpened.
        can_estimate = len(examples.states) > MAX_JOINT_STATES and not self._experts
        result_matrices = {}
        for sharpness in SHARPNESS_CANDIDATES:
            result_matrices[sharpness] = (
                sharpen_support_results(infer_results(1.0), sharpness) if can_estimate else infer_results(sharpness)
            )
            self._report_progress(0.2 / len(SHARPNESS_CANDIDATES))
        novelty_scores = np.empty(len(examples))
        for held_out, columns, _, ranges in fold_fits:
            novelty_scores[held_out] = compute_column_novelty(columns, ranges, infer_results(1.0)[:, held_out])
        weights = compute_balanced_weights(examples.truth, examples.group)
        return HeldOutPredictions(examples, weights, result_matrices, infer_results, novelty_scores)

    def build_document(self) -> dict[str, Any]:
        examples = self._examples
        parameters = self._select_hyperparameters()
        joint = self._create_joint_fit(parameters.prior)
        # Walley's imprecise Dirichlet model: n independent cases leave 2 / (n + 2) of the mass unassigned.
        case_count = int(examples.compute_episode_indices()[-1]) + 1
        max_reliability = 1 if self._experts else case_count / (case_count + 2)
        episode_seconds = compute_median_episode_seconds(examples) if self._has_tracks else None
        sharpness, output_spec = calibrate_output(
            self._predict_held_out(joint, parameters), episode_seconds, case_count, max_reliability
        )
        network, ranges = self._fit_network(joint, parameters, np.ones(len(self._data.truth), bool))
        sample = self._data.sample_rows(_GROUPING_ROWS)
        # An input that experts use too stays out of the groups, which would otherwise share ancestors with their nodes.
        ranked = [
            name for name in self._relevance if name in network.tables.rows and name not in self._expert_partitions
        ]
        sections = network.build_sections(
            sharpness, group_inputs({name: self._data.columns[name][sample] for name in ranked})
        )
        self._report_progress(0.1)

        output = output_spec.model_dump(exclude_defaults=True)
        if self._settings.min_speed and output_spec.memory:
            output["min_coverage"] = 0
        if ranges:
            output["familiar"] = output.pop("familiar") | {
                "ranges": {name: ranges[name].tolist() for name in ranked if name in ranges}
            }
        labelled = examples.truth >= 0
        origin = f"Fitted to {labelled.sum():,} rows in {len(np.unique(examples.group[labelled])):,} groups."
        header = {
            "format": FORMAT_VERSION,
            "name": self._settings.name,
            "description": f"{self._settings.description} {origin}".strip(),
            "outputs": {examples.label: output},
        }
        return header | add_timing_sections(sections, examples, self._motion)
