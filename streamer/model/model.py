"""The compiled model, and the functions that load one."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeVar, overload

import numpy as np

from streamer.errors import InputError, ModelError, format_unknown_name
from streamer.maths.focal_sets import TooLargeError
from streamer.model.decision_rule import decide_verdicts
from streamer.model.evidence_parser import Evidence, parse_evidence
from streamer.model.field_encoding import Fields
from streamer.model.html_views import render_model, render_result
from streamer.model.inference.input_masses import build_input_family
from streamer.model.inference.output_discounting import find_output_errors
from streamer.model.inference.plan import Plan, Query
from streamer.model.inference.stage_reduction import reduce_to_stage
from streamer.model.loader.lint import lint_model
from streamer.model.loader.resolver import resolve_network
from streamer.model.loader.validation import validate_document
from streamer.model.loader.yaml_document import MAX_BYTES, Document
from streamer.model.network import Network
from streamer.model.observations import Observations
from streamer.model.result import Result
from streamer.model.schema.model import StageSpec
from streamer.model.schema.outputs import OutputSpec
from streamer.names import add_casefolded_keys
from streamer.shipped import CONFIGS

MAX_PLAN_ENTRIES = 1 << 27
_DEFAULT_RULE = OutputSpec()


class _DataFrame(Protocol):
    @property
    def columns(self) -> Any: ...


Frame = TypeVar("Frame", bound=_DataFrame)


def list_shipped_models() -> dict[str, Path]:
    """Return the path of each shipped model, by name."""
    return {path.stem: path for path in sorted((CONFIGS / "models").glob("*.yaml"))}


def resolve_model_path(model: str | PathLike[str]) -> Path:
    """Return the file for `model`, which is a path or the name of a shipped model."""
    path = Path(model)
    if path.is_file():
        return path
    shipped = list_shipped_models()
    if str(model) not in shipped:
        raise InputError(f"{model}: no such file, and an {format_unknown_name('shipped model', str(model), shipped)}")
    return shipped[str(model)]


def load_model(model: str | PathLike[str]) -> "Model":
    """Read, validate and compile a model file or a shipped model. A ModelError lists every error with its line."""
    with resolve_model_path(model).open("rb") as file:
        return parse_model(file.read(MAX_BYTES + 1), str(model))


def parse_model(text: str | bytes, source: str = "model") -> "Model":
    """Validate and compile the `text` of a model file. `source` is the file name used in error messages."""
    document = Document(text, source)
    spec, invalid_names = validate_document(document)
    network = resolve_network(spec, document, invalid_names)
    for name, node in network.inputs.items():
        try:
            build_input_family(node)
        except TooLargeError as error:
            document.add_error(("inputs", name), str(error))
    for path, message in find_output_errors(network):
        document.add_error(path, message)
    document.raise_errors()
    try:
        return Model(network, document)
    except TooLargeError as error:
        section = "bayesian" if error.variable in network.bayesian else "evidence"
        document.add_error((section, str(error.variable)), str(error))
        raise ModelError("\n".join(document.format_messages(document.errors))) from None


class Model:
    """Stateless inference on one model. It is immutable, so engines and threads can share it."""

    def __init__(self, network: Network, document: Document) -> None:
        self.network, self._document = network, document
        self.spec = spec = network.spec
        self.name = spec.name
        self.fingerprint = hashlib.sha256(spec.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:8]
        self.stages = tuple(spec.stages)
        self.outputs = tuple(dict.fromkeys(spec.outputs))
        self.states = {name: node.states for name, node in {**network.belief_nodes, **network.bayesian}.items()}
        self.columns = Fields(network)
        self.fields = self.columns.units
        self.rules = {name: self._resolve_output_rule(name) for name in self.outputs}
        self.stage_networks = [reduce_to_stage(network, stage) for stage in spec.stages.values() or [StageSpec()]]
        self._stage_index = add_casefolded_keys({name: index for index, name in enumerate(self.stages)})
        non_root_sources = {node.source for node in network.bayesian.values() if node.parents}
        self._non_root_columns = {name: k for k, name in enumerate(network.inputs) if name in non_root_sources}
        self.get_plan = lru_cache(maxsize=128)(self._compile_plan)
        self.plans: list[Plan] = []
        """For each stage, the plan from readings to the outputs."""
        for stage in range(len(self.stage_networks)):
            self.plans.append(self.get_plan(stage, Query(self.outputs)))
            if sum(plan.entry_count for plan in self.plans) > MAX_PLAN_ENTRIES:
                raise TooLargeError(
                    f"its stages together need over {MAX_PLAN_ENTRIES:,} table entries", self.outputs[0]
                )
        # Any node may be queried later, so reject now a network that is too large for a query of all nodes.
        self.get_plan(0, Query(tuple(self.states)))
        self.warm_up(sensor_count=1)

    def warm_up(self, sensor_count: int) -> None:
        """Run one case without readings, so that the compiled kernels are loaded before the first real case."""
        shape = sensor_count, self.columns.observed_count, 1
        empty_observations = Observations(np.full(shape, np.nan), np.zeros(shape), np.zeros(shape[1:]))
        name, rows = next(iter(self.plans[0].layout.items()))
        decide_verdicts(self.rules[name], False, Result(self.states[name], self.plans[0].run(empty_observations)[rows]))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the model as its source text, because plans contain closures."""
        return parse_model, (self._document.text, self._document.source)

    @cached_property
    def warnings(self) -> list[str]:
        """Lint warnings, such as gaps between clouds and missing rows, each with its line number."""
        lint_model(self.network, self._document)
        return self._document.format_messages(self._document.warnings)

    def list_raw_fields(self) -> list[str]:
        """Return the fields that readings supply, without the inputs that the model derives from motion."""
        motion = self.spec.motion
        derived = set(motion.list_derived_inputs()) - motion.get_field_units().keys() if motion else set()
        return [name for name in self.fields if name not in derived]

    def get_stage_index(self, stage: object) -> int:
        """Return the index of `stage` in `stages`, ignoring case. None selects the first stage."""
        if stage is None:
            return 0
        name = str(stage).strip() if isinstance(stage, str | int) else ""
        index = self._stage_index.get(name, self._stage_index.get(name.casefold()))
        if index is None:
            raise InputError(format_unknown_name("stage", stage, self.stages))
        return index

    @overload
    def infer(
        self, evidence: Mapping[str, Any], stage: str | None = None, base: Observations | None = None
    ) -> "Inference": ...
    @overload
    def infer(self, evidence: Frame, stage: str | None = None) -> Frame: ...
    def infer(self, evidence: Any, stage: str | None = None, base: Observations | None = None) -> Any:
        """Return the result of every node, for one case or, where values are arrays of one length, for many.

        A value is a reading, a state, `{"mass": {set: mass}}` for a root, or `{"likelihood": {state: value}}`.
        With `base`, a track's `Engine.observations`, the evidence overrides that track's readings.
        A pandas or polars data frame, with a row for each case, gives one of the same kind with the outputs' results.

        >>> result = load_model("intent-paper").infer({"W": "T"})["EO"]
        >>> result.state, result.probability.tolist()
        ('H', [1.0, 0.0])
        """
        if hasattr(type(evidence), "columns"):
            from streamer.model.result_table import infer_data_frame  # Only data frames need pyarrow.

            return infer_data_frame(evidence, partial(self.infer, stage=stage, base=base), self.outputs)
        return Inference(self, self.parse_evidence(evidence, base), self.get_stage_index(stage))

    def parse_evidence(self, evidence: Mapping[str, Any], base: Observations | None = None) -> Evidence:
        """Validate and encode `evidence`, and overlay it on `base` if that is given."""
        parsed_evidence = parse_evidence(evidence, self.network, self.columns, self.states)
        if base is None:
            return parsed_evidence
        return parsed_evidence.overlay_on(
            base, (self.columns.find_column(name) for name, value in evidence.items() if type(value) is not dict)
        )

    def evaluate(self, evidence: Evidence, stage: int, nodes: Sequence[str]) -> dict[str, Result]:
        """Compute the results of `nodes` for parsed `evidence` in the stage with index `stage`."""
        try:
            plan = self.get_plan(stage, evidence.build_query(tuple(nodes), self._non_root_columns))
        except TooLargeError as error:
            raise InputError(f"this evidence is too large for exact inference: {error}") from None
        result_matrix = plan.run(evidence.observations, evidence.findings)
        has_findings = bool(evidence.findings.likelihoods)
        return {
            name: Result(
                self.states[name],
                result_matrix[rows],
                evidence.single,
                partial(decide_verdicts, self.get_rule(name), has_findings),
            )
            for name, rows in plan.layout.items()
        }

    def get_rule(self, node: str) -> OutputSpec:
        """Return the decision rule of `node`: its `outputs` entry, or the default."""
        return self.rules.get(node, _DEFAULT_RULE)

    def _repr_html_(self) -> str:
        return render_model(self)

    def _compile_plan(self, stage: int, query: Query) -> Plan:
        return Plan(self.network, self.stage_networks[stage], query)

    def _resolve_output_rule(self, name: str) -> OutputSpec:
        rule = self.spec.outputs[name] if isinstance(self.spec.outputs, dict) else _DEFAULT_RULE
        weighted = name in self.spec.bayesian and self.spec.bayesian[name].weights
        return rule.model_copy(update={"min_coverage": 0.5}) if weighted and rule.min_coverage is None else rule


class Inference(Mapping[str, Result]):
    """Results by node, computed lazily: only the outputs at first, and all nodes once a non-output is accessed."""

    def __init__(self, model: Model, evidence: Evidence, stage: int) -> None:
        self._model, self._evidence, self._stage = model, evidence, stage
        self._results: dict[str, Result] = {}

    def __getitem__(self, node: str) -> Result:
        if node not in self._results:
            model = self._model
            if node not in model.states:
                raise KeyError(format_unknown_name("node", node, model.states))
            nodes = model.outputs if node in model.rules else tuple(model.states)
            self._results |= model.evaluate(self._evidence, self._stage, nodes)
        return self._results[node]

    def require_possible(self) -> None:
        """Raise InputError if a single case has probability 0. In a batch, such cases have a conflict of 1 instead."""
        if self._evidence.single and any(self[name].conflict == 1 for name in self._model.network.bayesian):
            raise InputError("the evidence is impossible: under this model its probability is 0; check the findings")

    def _repr_html_(self) -> str:
        return "".join(render_result(self[name], name) for name in self._model.outputs)

    def __contains__(self, node: object) -> bool:
        return node in self._model.states

    def __iter__(self) -> Iterator[str]:
        return iter(self._model.states)

    def __len__(self) -> int:
        return len(self._model.states)
