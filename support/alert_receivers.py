"""Alert receivers on free loopback ports, and sample incident updates."""

import json
import socket
import socketserver
import threading
import time
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

from streamer.incidents.incident import Incident, IncidentUpdate, PathPoint

_REVISIONS = {"opened": 1, "updated": 2, "escalated": 3, "closed": 4}


def create_update(number, kind="opened", revision=None, path_length=5, **fields):
    """Return the update `kind` of the incident `i-<number>`. `fields` replace those of the incident."""
    opened_at = fields.pop("opened_at", 1_700_000_000.0 + number)
    tracks = fields.pop("tracks", (f"uav-{number}", f"radar-{number}"))
    has_entered, is_closed = kind in ("escalated", "closed"), kind == "closed"
    path = tuple(PathPoint(float(t), 47.1 + t * 1e-4, 8.5 + t * t * 1e-6, 40.0) for t in range(path_length))
    defaults = {
        "id": f"i-{number}",
        "zone": "yard",
        "tracks": tracks,
        "state": "closed" if is_closed else "open",
        "severity": "critical" if has_entered else "warning",
        "cause": "rule",
        "rule": "threat>=high",
        "opened_t": 0.0,
        "updated_t": 5.0,
        "opened_at": opened_at,
        "updated_at": opened_at + 5,
        "entered_at": opened_at + 3 if has_entered else None,
        "closed_at": opened_at + 5 if is_closed else None,
        "closest_distance": 0.0 if has_entered else 310.0,
        "time_to_entry": 22.1,
        "position": {"lat": 47.1234567, "lon": -8.5, "height": 40.0, "speed": 14.0, "course": 270.0, "t": 5.0},
        "paths": dict.fromkeys(tracks, path),
        "beliefs": {"threat": {"state": "high", "probability": {"low": 0.05, "medium": 0.1, "high": 0.85}}},
        "explanation": {"summary": "The threat is high because the track approaches the zone."},
    }
    return IncidentUpdate(kind, revision or _REVISIONS[kind], Incident(**defaults | fields))


class _Receiver(socketserver.ThreadingTCPServer):
    """The port is bound at once, but refuses connections until `start` or `with`."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, handler_class):
        super().__init__(("127.0.0.1", 0), handler_class, bind_and_activate=False)
        self.server_bind()
        self.port = self.server_address[1]
        self.stopped = threading.Event()

    def start(self):
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Ignore the connection resets of killed senders."""


class ReceivedRequest(NamedTuple):
    headers: dict
    data: bytes
    body: dict
    status: int | None
    arrival_time: float
    """From `time.perf_counter`."""


class _HttpHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        arrival_time, body = time.perf_counter(), json.loads(data)
        status = self.server.get_status(body)
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(ReceivedRequest(headers, data, body, status, arrival_time))
        if status is None:
            self.server.stopped.wait()
            return
        self.send_response(status)
        for name, value in {"Content-Length": "0", **self.server.response_headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        """Print nothing."""


class WebhookReceiver(_Receiver):
    """Records JSON posts. `get_status(body)` returns the response's status, or None to hang."""

    def __init__(self, get_status=lambda body: 200):
        super().__init__(_HttpHandler)
        self.get_status, self.response_headers, self.requests = get_status, {}, []
        self.url = f"http://127.0.0.1:{self.port}/hook/s3cret"
        self.apprise_url = self.url.replace("http", "json")

    def get_accepted_bodies(self):
        return [request.body for request in list(self.requests) if request.status == 200]


class _CotHandler(socketserver.BaseRequestHandler):
    def handle(self):
        server, buffer = self.server, b""
        connection = server.tls.wrap_socket(self.request, server_side=True) if server.tls else self.request
        server.connections.append(connection)
        while data := connection.recv(2**16):
            *events, buffer = (buffer + data).split(b"</event>")
            server.events += [event + b"</event>" for event in events]


class CotReceiver(_Receiver):
    """Records the XML events of TCP connections, or of TLS connections if `tls` is an SSL context."""

    def __init__(self, tls=None):
        super().__init__(_CotHandler)
        self.tls, self.events, self.connections = tls, [], []
        self.url = f"{'tls' if tls else 'tcp'}://127.0.0.1:{self.port}"

    def disconnect_clients(self):
        while self.connections:
            self.connections.pop().shutdown(socket.SHUT_RDWR)
