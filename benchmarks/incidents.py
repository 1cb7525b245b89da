"""Missed, split and false incidents of `uav`: python -m benchmarks.incidents [DATA_DIRECTORY] [--seed K]

Each drone is seen by a Remote ID receiver and by a radar, as two tracks. The radar has 8 m of noise on each axis, a
scan of 1 to 4 s, a bias of up to 8 m, timestamps that are up to 0.4 s late, and a latency of up to 1.5 s.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from benchmarks.entry_cases import ORIGIN, load_real_flights
from streamer import load_model
from streamer.cli.options import print_table
from streamer.incidents.authorization import Authorization, AuthorizedList
from streamer.site.loader import parse_site
from support.incident_trials import add_ticks, create_readings, run_trial
from support.site_tracks import (
    MIN_CLEARANCE_METRES,
    TIME_STEP_SECONDS,
    Flight,
    SiteGeometry,
    draw_direction,
    find_offset,
    generate_scenarios,
    observe_flight,
)

SEPARATION_METRES = 30.0
MIN_REAL_FLIGHT_SECONDS = 20.0
MAX_REAL_GAP_SECONDS = 5.0


def observe_drone(rng, geometry, flight, name, sensors=("rid", "radar")):
    """Return the readings of the tracks `rid-NAME` and `radar-NAME`."""
    readings = []
    if "rid" in sensors:
        columns = observe_flight(rng, geometry, flight)[str(rng.choice(["GNSS", "GNSS, speed, course"]))]
        readings += create_readings(f"rid-{name}", "rid", columns)
    if "radar" in sensors:
        biased_flight = replace(flight, positions=flight.positions + rng.uniform(0, 8) * draw_direction(rng))
        columns = observe_flight(rng, geometry, biased_flight)["radar"]
        timing = {"latency": rng.uniform(0.4, 1.5), "clock_offset": rng.uniform(0, 0.4)}
        readings += create_readings(f"radar-{name}", "radar", columns, **timing)
    return readings


class Scorer:
    def __init__(self, seed):
        self.model, self.rng = load_model("uav"), np.random.default_rng([seed, 1000])
        self.counts = Counter()

    def run_readings(self, geometry, readings, authorized_ids=()):
        authorized = AuthorizedList(map(Authorization, authorized_ids))
        return run_trial(self.model, parse_site(geometry.to_geojson()), add_ticks(readings), authorized=authorized)

    def score_scene(self, geometry, flights):
        """All flights of a site are in the air together."""
        drones = [observe_drone(self.rng, geometry, flight, index) for index, flight in enumerate(flights)]
        incidents = self.run_readings(geometry, [reading for readings in drones for reading in readings]).incidents
        for index, flight in enumerate(flights):
            own = [incident for incident in incidents if {f"rid-{index}", f"radar-{index}"} & set(incident.tracks)]
            if flight.entry_time is None:
                self.count_false_incidents("simulated, harmless", flight, own)
                continue
            self.counts["intrusions"] += 1
            self.counts["missed"] += not own
            self.counts["exactly one"] += len(own) == 1
            self.counts["both tracks"] += len(own) == 1 and set(own[0].tracks) == {f"rid-{index}", f"radar-{index}"}
            self.counts["before entry"] += bool(own) and own[0].opened_t <= flight.entry_time
            self.counts["escalated"] += any(incident.severity == "critical" for incident in own)

    def score_harmless(self, label, geometry, flight, authorized_ids=()):
        trial = self.run_readings(geometry, observe_drone(self.rng, geometry, flight, 0), authorized_ids)
        self.count_false_incidents(label, flight, trial.incidents)

    def count_false_incidents(self, label, flight, incidents):
        self.counts[label, "hours"] += len(flight.positions) * TIME_STEP_SECONDS / 3600
        self.counts[label, "incidents"] += len(incidents)

    def score_formation(self, geometry, flight):
        """Two intruders fly SEPARATION_METRES apart."""
        wingman = replace(flight, positions=flight.positions + SEPARATION_METRES * draw_direction(self.rng))
        for label, sensors in (("both sensors", [("rid", "radar")] * 2), ("one sensor each", [("rid",), ("radar",)])):
            readings = observe_drone(self.rng, geometry, flight, 0, sensors[0])
            readings += observe_drone(self.rng, geometry, wingman, 1, sensors[1])
            incidents = self.run_readings(geometry, readings).incidents
            drones = sorted(sorted({track[-1] for track in incident.tracks}) for incident in incidents)
            self.counts[label] += drones == [["0"], ["1"]]

    def score_real_flight(self, real_flight):
        """An authorized flight has a zone on its path. A harmless one stays MIN_CLEARANCE_METRES or more from it."""
        times = np.arange(real_flight.t[0], real_flight.t[-1], TIME_STEP_SECONDS)
        positions, rng = np.interp(times, real_flight.t, real_flight.position), self.rng
        radius = rng.uniform(80, 400)
        zone = shapely.Point(0, 0).buffer(radius, quad_segs=64)
        geometry = SiteGeometry(*ORIGIN, 400.0, [zone], {0: (0j, radius)})
        positions -= rng.choice(positions)
        flight = Flight("real", positions, np.gradient(positions, TIME_STEP_SECONDS), 50.0, None)
        inner_flight = replace(flight, positions=positions + rng.uniform(0, radius) * draw_direction(rng))
        self.score_harmless("real, authorized", geometry, inner_flight, ["rid-0"])
        offset = find_offset(positions, zone, 0j, draw_direction(rng), MIN_CLEARANCE_METRES + rng.uniform(1, 300))
        self.score_harmless("real, harmless", geometry, replace(flight, positions=positions + offset))

    def print_results(self):
        counts, total = self.counts, self.counts["intrusions"]
        measures = {
            "exactly one incident (target 98%)": "exactly one",
            "  and it has exactly the two tracks": "both tracks",
            "missed (target 0)": "missed",
            "opened before entry": "before entry",
            "escalated": "escalated",
            "with a wingman at 30 m, both seen by both sensors: two incidents": "both sensors",
            "with a wingman at 30 m, each seen by another sensor: two incidents": "one sensor each",
        }
        print_table(
            ["simulated intrusions", f"of {total}", ""],
            [[title, str(counts[key]), f"{counts[key] / total:.1%}"] for title, key in measures.items()],
        )
        labels = sorted({key[0] for key in counts if isinstance(key, tuple)})
        rows = [(label, counts[label, "hours"], counts[label, "incidents"]) for label in labels]
        rows.append(("all", sum(row[1] for row in rows), sum(row[2] for row in rows)))
        print_table(
            ["traffic", "flight hours", "false incidents", "in 10 flight hours", "in 10 track-hours (target under 1)"],
            [
                [label, f"{hours:.1f}", str(count), f"{10 * count / hours:.2f}", f"{5 * count / hours:.2f}"]
                for label, hours, count in rows
            ],
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="the directory of drone_flights.csv.gz")
    parser.add_argument("--seed", type=int, default=3, help="seeds 1 and 2 were used in development")
    parser.add_argument("--flights", type=int, default=960, help="simulated flights; a quarter are intrusions")
    args = parser.parse_args()
    scorer = Scorer(args.seed)
    for geometry, flights in generate_scenarios(args.seed, args.flights):
        scorer.score_scene(geometry, flights)
        for flight in flights:
            if flight.entry_time is not None:
                scorer.score_harmless("simulated, authorized", geometry, flight, ["rid-0"])
                scorer.score_formation(geometry, flight)
    for real_flight in load_real_flights(args.data) if args.data else ():
        # Interpolation across a gap would invent a path.
        if np.ptp(real_flight.t) >= MIN_REAL_FLIGHT_SECONDS and np.diff(real_flight.t).max() <= MAX_REAL_GAP_SECONDS:
            scorer.score_real_flight(real_flight)
    scorer.print_results()


if __name__ == "__main__":
    main()
