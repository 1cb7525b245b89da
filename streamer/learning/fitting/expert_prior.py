"""Combines an expert's evidence network with the fitted one, whose tables then learn only the residual."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamer.errors import InputError, format_unknown_name
from streamer.learning.column_roles import Columns, resolve_name
from streamer.learning.fitting.dataset import Examples, get_presence_mask
from streamer.learning.fitting.discretization import Partition
from streamer.learning.fitting.network_builder import make_unique_name
from streamer.maths.array_types import Floats
from streamer.model.model import Model
from streamer.model.network import get_ancestral_set
from streamer.model.schema.motion import MotionSpec, SiteSpec
from streamer.names import find_name


class ExpertPrior:
    def __init__(self, model: Model, label: str) -> None:
        self.model = model
        node = find_name(label, model.spec.evidence)
        if node is None:
            raise InputError(f"model {model.name}: {format_unknown_name('evidence node', label, model.spec.evidence)}")
        self._node = node
        self._names = get_ancestral_set(model.network.belief_nodes, [node])
        self.inputs = [name for name in self._names if name in model.spec.inputs]

    def relabel_examples(self, examples: Examples) -> Examples:
        """Return `examples` encoded in the expert model's states, some of which may not occur in them."""
        states = list(self.model.states[self._node])
        codes = [states.index(resolve_name(label, states, "state", examples.source)) for label in examples.states]
        return replace(examples, states=states, truth=np.array([*codes, -1])[examples.truth])

    def merge_motion(self, candidates: MotionSpec | None, site: SiteSpec | None) -> MotionSpec | None:
        """Add `candidates` to the expert model's motion section.

        Its settings apply to all features, so that its own retain their meaning. `site` and a positive
        `candidates.min_speed` override its own.
        """
        expert_motion = self.model.spec.motion
        if expert_motion is None or candidates is None:
            return candidates
        expert_features = {name: feature for name, feature in expert_motion.features.items() if name in self.inputs}
        tracked = {name: quantity for name, quantity in expert_motion.tracked.items() if name in self.inputs}
        features = {
            name: feature for name, feature in candidates.features.items() if name not in tracked
        } | expert_features
        overrides = {"site": site or expert_motion.site, "min_speed": candidates.min_speed or expert_motion.min_speed}
        return expert_motion.model_copy(update={"features": features, "tracked": tracked, **overrides})

    def evaluate_columns(self, columns: Columns) -> tuple[Floats, dict[str, Partition]]:
        """Return the expert model's plausibilities, (rows, states), and the partition of each of its inputs."""
        input_columns = {name: columns[name] for name in self.inputs if name in columns}
        if not input_columns:
            raise InputError(f"model {self.model.name}: the data has none of its inputs ({', '.join(self.inputs[:8])})")
        results = self.model.infer(input_columns)
        partitions = {
            name: Partition(
                list(results[name].states),
                np.where(
                    get_presence_mask(column) & (results[name].coverage > 0),
                    results[name].probability.argmax(axis=1),
                    -1,
                ),
                bool(self.model.network.inputs[name].clouds),
                {},
            )
            for name, column in input_columns.items()
        }
        return results[self._node].plausibility, partitions

    def build_sections(self) -> dict[str, Any]:
        """Return the `inputs` and `evidence` sections of the label's ancestors, with its node renamed `by_experts`."""
        spec = self.model.spec
        document = spec.model_dump(mode="json", exclude_defaults=True)
        shared = {key: document[key] for key in ("masses", "fusion") if key in document}
        nodes = {name: document["evidence"][name] for name in self._names if name in spec.evidence}
        nodes[make_unique_name("by_experts", self._names)] = nodes.pop(self._node)
        return {"inputs": {name: shared | document["inputs"][name] for name in self.inputs}, "evidence": nodes}
