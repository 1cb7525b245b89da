"""The schema of a model file, format 1. References and sums are validated in loader/resolver.py."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from streamer.model.schema.base import Name, NonNegative, Positive, Section, UnitInterval
from streamer.model.schema.events import EventSpec
from streamer.model.schema.motion import MotionSpec
from streamer.model.schema.outputs import OutputSpec
from streamer.model.schema.sources import SourceSpec

FORMAT_VERSION = 1

MassRule = Literal["nested", "normalised"]
FusionRule = Literal["dempster", "yager", "dubois-prade", "pcr6", "average", "newest"]
PerState = list[NonNegative] | dict[Name, NonNegative]


class CloudSpec(Section):
    ex: float | tuple[float, float]
    """The expected value, or an interval in which membership is 1."""
    en: Positive
    """Entropy: the width of the membership function, as a standard deviation."""
    he: NonNegative = 0
    """Hyper-entropy: the uncertainty of `en`."""
    open: Literal["below", "above"] | None = None
    """The side on which every value has membership 1."""


class GradesSpec(Section):
    """Clouds that meet at the cuts, so that a better reading never gives a worse grade."""

    cuts: Annotated[list[float], Field(min_length=1)]
    """The boundaries between the input's states, in their order: increasing or decreasing."""
    en: Positive
    """The entropy of each grade: how far its membership extends past a cut."""
    he: NonNegative = 0


class AgeingSpec(Section):
    fresh: NonNegative = 2
    """The age in seconds up to which a reading has full weight."""
    stale: Positive = 10
    """The age in seconds at which a reading's weight reaches 0. It decreases linearly from `fresh`."""
    hold: bool = False
    """Whether an input's newest reading retains its weight until it is replaced. Its coverage still decreases."""


class InputSpec(Section):
    description: str = ""
    unit: str = ""
    states: list[Name] | None = None
    """The values of a categorical input, or the names of the `grades`."""
    aliases: dict[Name, Name] = {}
    """Alternative names for states."""
    clouds: dict[Name, CloudSpec] | None = None
    grades: GradesSpec | None = None
    period: Positive | None = None
    """Makes the input circular: 360 for an azimuth in degrees."""
    min: float | None = None
    """A reading below this is rejected."""
    max: float | None = None
    """A reading above this is rejected."""
    default: Name | None = None
    """The state that holds without a reading, for an alarm or a flag; otherwise a missing reading is ignorance."""
    ageing: AgeingSpec | None = None
    masses: MassRule | None = None
    fusion: FusionRule | None = None
    """By default the model's rule, or `newest` for a motion feature, which all sensors share."""


class BeliefTableSpec(Section):
    """Beliefs about a node given its parents.

    A row's key lists one state per parent, with commas; `a|b` stands for either, and `any` for all. The first row that
    matches applies, and a case without a row is ignorance.
    """

    parents: Annotated[list[Name], Field(min_length=1)]
    rows: dict[str, Name | dict[str, NonNegative]] = {}
    """Masses that sum to 1, on states, on sets such as `a|b`, or on `any`; or the one set that is certain."""
    votes: dict[str, PerState] = {}
    """How many experts voted for each state."""
    plausibility: dict[str, PerState] = {}
    """How plausible each state is, from 0 to 1; read as nested sets."""
    reliability: UnitInterval = 1
    """The table's discount factor: the remaining mass goes to ignorance."""


class EvidenceNodeSpec(Section):
    description: str = ""
    states: list[Name]
    tables: Annotated[list[BeliefTableSpec], Field(min_length=1)]
    """Several tables are combined by Dempster's rule."""


class BayesianNodeSpec(Section):
    """Give `prior` for a root, `weights` for a generated table, or `parents` and `rows` for a written one."""

    description: str = ""
    states: list[Name] | None = None
    """Omitted where an input of the same name, or `fed_by`, gives them."""
    best: Name | None = None
    """The best state, which is the first or the last; the first by default."""
    prior: PerState | None = None
    fed_by: Name | None = None
    """The evidence node or input whose masses feed this root; by default the input of the same name."""
    weights: dict[Name, NonNegative | Literal["sum"]] | None = None
    """Each parent's weight; `sum` is the total of that parent's own weights in the stage."""
    sharpness: Annotated[float, Field(gt=0, le=500)] = 3.36
    distance: Literal["rank", "squared"] | None = None
    """`rank` where the node and its parents have equally many states, else `squared`."""
    parents: list[Name] | None = None
    rows: dict[str, PerState] | list[list[NonNegative]] | None = None
    """Probabilities by the parents' states; or all rows in order, the last parent changing fastest."""

    @property
    def is_graded(self) -> bool:
        """Whether the states are levels, ordered from best to worst or from worst to best."""
        return bool(self.best or self.weights)


class StageSpec(Section):
    description: str = ""
    indicators: list[Name] | None = None
    """The Bayesian roots that are used in this stage; all by default."""
    weights: dict[Name, NonNegative] = {}
    """Weights that differ in this stage."""


class ModelSpec(Section):
    """A streamer model."""

    format: Annotated[int, Field(ge=1, le=FORMAT_VERSION)]
    """The version of this file's format."""
    name: Name
    description: str = ""
    outputs: Annotated[dict[Name, OutputSpec] | list[Name], Field(min_length=1)]
    """The nodes that are published."""
    inputs: dict[Name, InputSpec] = {}
    evidence: dict[Name, EvidenceNodeSpec] = {}
    bayesian: dict[Name, BayesianNodeSpec] = {}
    stages: dict[Name, StageSpec] = {}
    """A track starts in the first stage."""
    ageing: AgeingSpec = AgeingSpec()
    expire: Positive = 300
    """The wall-clock timeout in seconds after which a track without messages is removed."""
    sensors: dict[Name, UnitInterval] = {}
    """Each sensor's reliability; `any` stands for those not listed, and is 1 by default."""
    masses: MassRule = "nested"
    fusion: FusionRule = "dempster"
    procedure: Literal["exact", "paper"] = "exact"
    """`paper` drops cases without a row and passes pignistic probabilities between evidence nodes."""
    motion: MotionSpec | None = None
    sources: list[SourceSpec] = []
    events: dict[Name, EventSpec] = {}
    """The events that `streamer evaluate` lists, by kind."""

    def get_ageing(self, name: str) -> AgeingSpec:
        """Return the ageing of the input `name`, or the model's if the input has none."""
        input_spec = self.inputs.get(name)
        return input_spec.ageing if input_spec and input_spec.ageing else self.ageing

    @field_validator("outputs", "stages", mode="before")
    @classmethod
    def _fill_empty_entries(cls, entries: Any) -> Any:
        return {name: entry or {} for name, entry in entries.items()} if isinstance(entries, dict) else entries
