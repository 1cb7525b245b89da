"""Measure alerts through the real service: python -m benchmarks.incident_service [latency] [kills]."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from streamer.cli.options import print_table
from support.incident_service_trials import measure_alert_latencies, run_incident_kill_trial


def summarize_latencies(directory):
    milliseconds = 1000 * np.array(measure_alert_latencies(directory))
    return {
        "openings, beside 1,000 tracks at 1 Hz": len(milliseconds),
        "deciding reading to webhook, median": f"{np.median(milliseconds):.1f} ms",
        "95th percentile": f"{np.percentile(milliseconds, 95):.1f} ms",
        "maximum": f"{milliseconds.max():.1f} ms",
        "load average": f"{os.getloadavg()[0]:.1f}",
    }


TRIALS = {"latency": summarize_latencies, "kills": run_incident_kill_trial}

if __name__ == "__main__":
    for name in sys.argv[1:] or TRIALS:
        with tempfile.TemporaryDirectory() as directory:
            print_table((name, "result"), TRIALS[name](Path(directory)).items())
