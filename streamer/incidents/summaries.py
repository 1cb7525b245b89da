"""The triggers of incidents, each with a sentence that explains it."""

from streamer.incidents.duplicate_ids import Fix, compute_distance
from streamer.incidents.open_incident import Sample, Trigger
from streamer.incidents.rules import Rule


def describe_rule(sample: Sample, rule: Rule) -> Trigger:
    belief = sample.get_beliefs()[rule.output]
    verdict = f"{rule.output} is {belief['state']} (probability {belief['probability'][belief['state']]:.2f})"
    return Trigger("rule", rule.text, f"{sample.track}: {verdict}{_describe_zone(sample)}.")


def describe_duplicate(sample: Sample, first: Fix, second: Fix) -> Trigger:
    positions = " and ".join(f"{fix.lat:.5f}, {fix.lon:.5f}" for fix in (first, second))
    distance = compute_distance(first, second)
    summary = f"{sample.track}: this authorized id is at two positions at once, {distance:.0f} m apart: {positions}."
    return Trigger("duplicate_id", None, summary)


def describe_parting(sample: Sample, authorized_id: str) -> Trigger:
    summary = f"{sample.track}: it has parted from the authorized drone {authorized_id}{_describe_zone(sample)}."
    return Trigger("left_authorized", None, summary)


def _describe_zone(sample: Sample) -> str:
    if not (zone := sample.zone):
        return ""
    if zone["inside"]:
        return f", inside {zone['name']}"
    forecast = "" if zone["time_to_entry"] is None else f", {zone['time_to_entry']:.0f} s from entry"
    return f", {zone['distance']:.0f} m from {zone['name']}{forecast}"
