"""The named scenarios. Values are sampled uniformly from each (low, high) interval."""

from dataclasses import dataclass

Interval = tuple[float, float]


@dataclass(frozen=True)
class Scenario:
    description: str
    intent_odds: tuple[float, float, float, float] = (1, 1, 1, 1)
    """The relative weights of the intents transit, survey, loiter and approach."""
    intent_seconds: Interval = (120, 300)
    stage_seconds: Interval = (30, 90)
    healthy_seconds: Interval = (60, 240)
    fault_seconds: Interval = (20, 60)
    gusts: float = 0.5
    """Standard deviation of the velocity that the autopilot fails to correct, in m/s. Each flight scales it."""
    noise: float = 1
    """Scales the sensors' noise and bias."""
    losses: float = 1
    """Scales the probabilities that a reading is lost, late or repeated."""
    piloted_fraction: float = 0.4
    """The probability that a flight is flown by hand, whatever its intents."""


SCENARIOS = {
    "mixed": Scenario("All four intents in equal measure, with a fault now and then."),
    "incursion": Scenario("Most UAVs make for the site and then hang over it.", intent_odds=(1, 0.3, 2, 8)),
    "jamming": Scenario(
        "Faults are the rule, and four times as many readings are lost, late or repeated.",
        healthy_seconds=(15, 45),
        fault_seconds=(40, 90),
        losses=4,
    ),
    "storm": Scenario("Strong gusts, and twice the sensor noise and losses.", gusts=1.5, noise=2, losses=2),
}
DEFAULT_SCENARIO = "mixed"
