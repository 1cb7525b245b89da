"""Measure the load that an open page puts on `streamer serve`, and the speed of the API and the page.

    python -m benchmarks.page [cost smoothness map api]

The load is measured in one process, alternately with and without a page in Chromium, while frames arrive at the
service's maximum rate. Throughput is rows per CPU-second of the service, summed over its threads.
"""

import http.client
import itertools
import json
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import msgpack
import numpy as np
import psutil

from benchmarks.service import exchange_messages
from simulators import traffic
from support.brokers import Mosquitto, wait_until
from support.browser import launch_chromium
from support.mqtt_wire import RawMqttClient
from support.service_harness import ServiceProcess

TRACK_COUNT = 5000
ROUND_COUNT, ROUND_SECONDS = 12, 4
REQUESTS = {
    "GET /api/overview": None,
    "GET /api/model": None,
    "GET /api/trails": None,
    "GET /api/tracks": None,
    "GET /api/tracks/uav-1": None,
    "POST /api/infer": {"track": "uav-1", "evidence": {"zone_distance": 50}},
    "POST /api/explain": {"track": "uav-1"},
}
COUNT_OVERVIEWS = """window.overviews = 0;
EventSource = class extends EventSource {
    constructor(url) { super(url); this.addEventListener("message", () => overviews++); }
};"""
SCROLL = """async frames => {
    while (frames--) {
        document.querySelector(".scroller").scrollTop += 16;
        await new Promise(requestAnimationFrame);
    }
}"""
DRAG_MAP = """async frameCount => {
    const map = document.querySelector(".map-canvas"), { x, y, width, height } = map.getBoundingClientRect();
    const send = (type, angle) => map.dispatchEvent(new MouseEvent(type, {
        bubbles: true, buttons: 1,
        clientX: x + width / 2 + 200 * Math.sin(angle), clientY: y + height / 2 + 100 * Math.sin(2 * angle),
    }));
    send("mousedown", 0);
    for (let frame = 1; frame <= frameCount; frame++) {
        send("mousemove", frame * 2 * Math.PI / 100);
        await new Promise(requestAnimationFrame);
    }
    send("mouseup", 0);
}"""
HIGHLIGHT_ROWS = """async frameCount => {
    for (let frame = 0; frame < frameCount; frame++) {
        document.querySelectorAll(".tracks tbody tr")[frame % 5].dispatchEvent(new PointerEvent("pointerenter"));
        await new Promise(requestAnimationFrame);
    }
}"""
MAP_FRAME_COUNT = 300


def generate_scans(tracks):
    """Yield, indefinitely, lists of frames that update every track once. Each 1,000 tracks repeat one simulation."""
    latest_values = {}
    for record in traffic.records(tracks=1000, seconds=10, seed=7):
        latest_values.setdefault(record["track"], {}).update(record.get("values", {}))
    rows = list(latest_values.values())[:1000]  # The simulator replaces a finished flight with a new track.
    columns = {name: [row.get(name) for row in rows] for name in latest_values["uav-1"]}
    x, y = (np.array(columns[axis], float) for axis in "xy")
    for t in itertools.count():
        frames = []
        for first in range(0, tracks, 1000):
            moved = {"x": (x + first / 5 + t % 300).tolist(), "y": (y + t % 300).tolist()}
            body = {"t": t, "track": [f"uav-{first + k + 1}" for k in range(len(x))], "values": columns | moved}
            frames.append(("streamer/frame/radar", msgpack.packb(body)))
        yield frames


@contextmanager
def start_service(tracks):
    """Start a service with `tracks` tracks, and yield it with a function that updates all of them."""
    with (
        tempfile.TemporaryDirectory() as directory,
        Mosquitto(Path(directory) / "broker") as broker,
        ServiceProcess(Path(directory) / "service", broker) as service,
    ):
        service.wait_until_ready()
        wire, frames = RawMqttClient(broker.port, "streamer/belief-frame/#"), generate_scans(tracks)
        exchange_messages(wire, next(frames), 4)
        wait_until(lambda: len(json.loads(service.get("/api/overview")[1])["tracks"]["track"]) == tracks)
        yield service, lambda: exchange_messages(wire, next(frames), 4)


def measure_throughput(service, update_tracks):
    process, update_count = psutil.Process(service.process.pid), 0
    before, end = sum(process.cpu_times()[:2]), time.monotonic() + ROUND_SECONDS
    while time.monotonic() < end:
        update_tracks()
        update_count += 1
    return update_count * TRACK_COUNT / (sum(process.cpu_times()[:2]) - before)


def open_view(page, service, view):
    page.goto("about:blank")
    if view != "no page":
        page.goto(f"http://127.0.0.1:{service.port}/{'' if view == 'overview' else '#track=uav-1'}")
        page.locator(".tracks a" if view == "overview" else ".node").first.wait_for()
    if view == "track with what-if":
        page.get_by_role("button", name="Change", exact=True).click()


def measure_page_cost():
    rates = {"no page": [], "overview": [], "track with what-if": []}
    with start_service(TRACK_COUNT) as (service, update_tracks), launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        for _, view in itertools.product(range(ROUND_COUNT), rates):
            open_view(page, service, view)
            rates[view].append(measure_throughput(service, update_tracks))
        for view, view_rates in rates.items():
            losses = 1 - np.divide(view_rates, rates["no page"])
            error = losses.std(ddof=1) / len(losses) ** 0.5
            loss = f"; costs {losses.mean():.1%}, standard error {error:.1%} (target: under 5%)"
            print(f"{view}: {np.median(view_rates):,.0f} rows a CPU-second{loss if losses.any() else ''}")


def measure_rendering():
    """Print the CPU time of the browser's main thread, which is less sensitive to machine load than a frame rate."""
    with start_service(TRACK_COUNT) as (service, update_tracks), launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.add_init_script(COUNT_OVERVIEWS)
        open_view(page, service, "overview")
        cdp_session = page.context.new_cdp_session(page)
        cdp_session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def read_counters():
            metrics = {
                metric["name"]: metric["value"] for metric in cdp_session.send("Performance.getMetrics")["metrics"]
            }
            return np.array([metrics["TaskDuration"] * 1000, page.evaluate("overviews")])

        before = read_counters()
        for _ in range(20):
            update_tracks()
            time.sleep(1)
        milliseconds, overviews = read_counters() - before
        print(f"in the browser, {TRACK_COUNT:,} moving tracks: {milliseconds / overviews:.0f} ms for each overview")
        before = read_counters()
        page.evaluate(SCROLL, 300)
        print(f"scrolling their table, overviews included: {(read_counters() - before)[0] / 300:.1f} ms for each frame")


def measure_map():
    """Print the map's frame rate, and the CPU time of all of the browser's processes, which load affects less."""
    with start_service(TRACK_COUNT) as (service, update_tracks), launch_chromium() as browser:
        page, cdp_session = browser.new_page(viewport={"width": 1440, "height": 900}), browser.new_browser_cdp_session()
        open_view(page, service, "overview")

        def read_clocks():
            processes = cdp_session.send("SystemInfo.getProcessInfo")["processInfo"]
            return np.array([time.perf_counter(), sum(process["cpuTime"] for process in processes)])

        with update_continuously(update_tracks, pause_seconds=1):
            for title, script in (("dragging it", DRAG_MAP), ("redrawing it in every frame", HIGHLIGHT_ROWS)):
                before = read_clocks()
                page.evaluate(script, MAP_FRAME_COUNT)
                wall_seconds, cpu_seconds = (read_clocks() - before) / MAP_FRAME_COUNT
                print(
                    f"a map of {TRACK_COUNT:,} moving tracks, {title}: {1 / wall_seconds:.0f} frames a second "
                    f"(target: 30), {cpu_seconds * 1000:.1f} ms of CPU for each"
                )
        print(f"seconds between overviews: {json.loads(service.get('/api/overview')[1])['status']['interval']}")


@contextmanager
def update_continuously(update_tracks, pause_seconds=0):
    """Call `update_tracks` repeatedly on a thread until the `with` block exits."""
    stop_event = threading.Event()

    def update_until_stopped():
        while not stop_event.wait(pause_seconds):
            update_tracks()

    with ThreadPoolExecutor() as executor:
        future = executor.submit(update_until_stopped)
        try:
            yield
        finally:
            stop_event.set()
        future.result()


def print_api_latencies(service, title):
    connection = http.client.HTTPConnection("127.0.0.1", service.port)

    def time_request(request):
        time.sleep(0.05)  # Otherwise a whole series of requests can fall between two batches.
        start_time = time.perf_counter()
        connection.request(*request.split(), REQUESTS[request] and json.dumps(REQUESTS[request]))
        response = connection.getresponse()
        size = len(response.read())
        assert response.status == 200
        return (time.perf_counter() - start_time) * 1000, size / 1000

    def time_request_after_idle():
        """Time a request after an idle period. The cached overview is stale, so the request waits for a new one."""
        time.sleep(1.5 * json.loads(service.get("/api/overview")[1])["status"]["interval"])
        return time_request("GET /api/overview")

    trials = {request: [time_request(request) for _ in range(15)] for request in REQUESTS}
    trials["GET /api/overview, after a pause"] = [time_request_after_idle() for _ in range(3)]
    for request, results in trials.items():
        milliseconds, kilobytes = np.median(results, axis=0)
        print(f"{title}, {request}: {milliseconds:.1f} ms, {kilobytes:,.0f} kB", flush=True)


def measure_api():
    for tracks in (TRACK_COUNT, 10 * TRACK_COUNT):
        with start_service(tracks) as (service, update_tracks):
            print_api_latencies(service, f"{tracks:,} tracks, quiet")
            with update_continuously(update_tracks):
                print_api_latencies(service, f"{tracks:,} tracks, flat out")


if __name__ == "__main__":
    trials = {"cost": measure_page_cost, "smoothness": measure_rendering, "map": measure_map, "api": measure_api}
    for name in sys.argv[1:] or trials:
        trials[name]()
