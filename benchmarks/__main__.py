"""Run benchmarks sequentially, each in its own process: python -m benchmarks [NAME ...]."""

import argparse
import os
import subprocess
import sys

SPEED = "inference", "service", "readers", "scale", "site_cost", "incident_cost", "incident_history", "incident_service"
ACCURACY = "site_recognition", "clock_offsets"
REAL_DATA = "control", "entry_forecast", "incidents", "autonomy", "flight_evaluation"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME")
parser.add_argument("--data", metavar="DIRECTORY", help=f"the real flights; also runs {', '.join(REAL_DATA)}")
args = parser.parse_args()

# A forced, older BLAS kernel would slow NumPy on one side of every ratio.
environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
for name in args.names or SPEED + ACCURACY + (REAL_DATA if args.data else ()):
    print(f"\n== {name}\n", flush=True)
    command = [sys.executable, "-m", f"benchmarks.{name}", *([args.data] if args.data and name in REAL_DATA else [])]
    subprocess.run(command, check=True, env=environment | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"})
