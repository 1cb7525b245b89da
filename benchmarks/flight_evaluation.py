"""Compare `evaluate` with the time that pyulog or pymavlink needs to parse a log, and measure its memory.

    python -m benchmarks.flight_evaluation [DATA_DIRECTORY]

The logs are synthetic, plus those of DATA_DIRECTORY/uav. Both sides read the same uncompressed file, in a process that
has already imported everything. The peer parses every message. Times are CPU seconds, the best of ROUNDS.
"""

import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

from pymavlink import mavutil
from pyulog import ULog

from benchmarks.readers import LOGS, time_call
from streamer import load_model
from streamer.offline.flights.log_evaluation import LogOptions, evaluate_log
from streamer.offline.flights.log_paths import expand_paths

ROUNDS = 5
SYNTHETIC_SECONDS = 600
LOG_COUNTS = 1, 20, 200

_EVALUATE = """
import atexit, re, resource, sys, time
from streamer.cli.main import main
def print_usage():
    workers = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_kilobytes = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    print(time.process_time() + workers.ru_utime + workers.ru_stime, peak_kilobytes, workers.ru_maxrss, file=sys.stderr)
atexit.register(print_usage)
main()
"""


def parse_with_peer(path):
    if path.suffix == ".ulg":
        ULog(str(path))
        return
    log = mavutil.mavlink_connection(str(path))
    while log.recv_msg():
        pass
    log.close()


def write_logs(directory, data_directory):
    """Write the synthetic logs and uncompressed copies of the real ones to `directory`. Return their paths."""
    contents = {f"synthetic.{suffix}": generate(SYNTHETIC_SECONDS) for suffix, (generate, *_) in LOGS.items()}
    for path in expand_paths([data_directory / "uav"] if data_directory else [], (), print):
        content = path.read_bytes()
        contents[path.name.removesuffix(".gz")] = gzip.decompress(content) if path.suffix == ".gz" else content
    for name, content in contents.items():
        (directory / name).write_bytes(content)
    return [directory / name for name in contents]


def print_speeds(paths):
    model = load_model("flight-log")

    def evaluate(path):
        assert isinstance(evaluate_log(path, model, LogOptions()), list)

    print("| log | MB | evaluate, s | peer, s | evaluate / peer |\n" + "|---" * 5 + "|")
    for path in paths:
        rounds = [(time_call(evaluate, path), time_call(parse_with_peer, path)) for _ in range(ROUNDS)]
        seconds, peer_seconds = map(min, zip(*rounds, strict=True))
        size = path.stat().st_size / 2**20
        print(f"| {path.name} | {size:.1f} | {seconds:.3f} | {peer_seconds:.3f} | {seconds / peer_seconds:.2f} |")


def print_memory(path):
    print(f"\n| times {path.name} | CPU, s | main process, MB | largest worker, MB |\n" + "|---" * 4 + "|")
    for count in LOG_COUNTS:
        command = [sys.executable, "-c", _EVALUATE, "evaluate", "--json", *[path] * count]
        usage = subprocess.run(command, capture_output=True, check=True).stderr.splitlines()[-1]
        seconds, main_kilobytes, worker_kilobytes = map(float, usage.split())
        print(f"| {count} | {seconds:.1f} | {main_kilobytes / 1024:.0f} | {worker_kilobytes / 1024:.0f} |", flush=True)


def main():
    with tempfile.TemporaryDirectory() as directory:
        paths = write_logs(Path(directory), Path(sys.argv[1]) if len(sys.argv) > 1 else None)
        print_speeds(paths)
        print_memory(paths[-1])


if __name__ == "__main__":
    main()
