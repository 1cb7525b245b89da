"""Run the fault injection trials at full size and print their measurements. The tests run the same trials, smaller.

python -m benchmarks.faults [kills restarts garbage fuzz overload burst large churn]
"""

import sys
import tempfile
from pathlib import Path

from support import fault_trials

TRIALS = {
    "kills": fault_trials.run_kill_trial,
    "restarts": fault_trials.run_broker_restart_trial,
    "garbage": fault_trials.run_malformed_input_trial,
    "fuzz": fault_trials.run_fuzz_trial,
    "overload": fault_trials.run_overload_trial,
    "burst": fault_trials.run_burst_trial,
    "large": fault_trials.run_large_message_trial,
    "churn": fault_trials.run_track_churn_trial,
}


def main():
    for name in sys.argv[1:] or TRIALS:
        with tempfile.TemporaryDirectory() as directory:
            measurements = TRIALS[name](Path(directory))
        summary = "; ".join(f"{key} {round(value, 1):,}" for key, value in measurements.items())
        print(f"{name}: {summary}", flush=True)


if __name__ == "__main__":
    main()
