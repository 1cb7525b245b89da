"""The fraction of verdicts that stay the same when one sensor's clock is wrong, on simulated traffic."""

import argparse
from statistics import fmean

from streamer import load_model
from support.clock_trials import CLOCKS, compare_verdicts, simulate_records

OFFSETS = 5, -5, 7.3, 18, -18, 47.7, 3600, -3600, 86_400, -86_400


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--tracks", type=int, default=20)
    parser.add_argument("--seconds", type=int, default=180)
    options = parser.parse_args(arguments)
    model, records = load_model("uav"), simulate_records(options.tracks, options.seconds, options.seed)
    print("Verdicts equal to the clean run's: all outputs (intent); * marks an offset estimate over 1 s wrong")
    print("offset, s", *CLOCKS, sep=" | ")
    for offset in OFFSETS:
        trials = [compare_verdicts(model, records, clock, offset) for clock in CLOCKS]
        cells = [
            f"{fmean(trial.agreement.values()):.3f} ({trial.agreement['intent']:.3f})"
            + "*" * (abs(trial.offsets.get(clock, 0) - offset) > 1)
            for clock, trial in zip(CLOCKS, trials, strict=True)
        ]
        print(offset, *cells, sep=" | ")


if __name__ == "__main__":
    main()
