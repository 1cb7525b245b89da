import asyncio
import contextlib
import threading

import pytest
from prometheus_client import CollectorRegistry

from streamer import asyncio_helpers
from streamer.alerts import dispatcher, manager
from streamer.alerts.history import alert_queue, thread
from streamer.alerts.settings import AlertSettings
from streamer.service.web.api import convert_errors_to_json
from streamer.service.web.incidents import IncidentApi
from streamer.service.web.server import create_health_app, serve_app


class ManagerThread(threading.Thread):
    """An AlertManager and its HTTP routes, on an event loop in the background."""

    def __init__(self, directory, extra_channels=(), token=None, **settings):
        super().__init__(daemon=True)
        self.manager = manager.AlertManager(AlertSettings(**settings), directory, extra_channels)
        self.registry = CollectorRegistry()
        self.registry.register(self.manager)
        self._token, self._is_serving, self._stop_requested = token, threading.Event(), asyncio.Event()

    def run(self):
        asyncio_helpers.run(self._serve())

    async def _serve(self):
        self.loop = asyncio.get_running_loop()
        app = create_health_app(self.registry, lambda: None)
        app.add_routes(IncidentApi(self.manager).create_routes())
        app.middlewares.append(convert_errors_to_json)
        async with self.manager, serve_app(app, "127.0.0.1:0", self._token) as self.url:
            self._is_serving.set()
            await self._stop_requested.wait()

    def __enter__(self):
        self.start()
        assert self._is_serving.wait(30)
        return self

    def __exit__(self, *_):
        with contextlib.suppress(RuntimeError):
            self.loop.call_soon_threadsafe(self._stop_requested.set)
        self.join(30)
        assert not self.is_alive()

    def start_coroutine(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def submit(self, *updates):
        """Submit `updates`, and wait until they are stored."""
        self.loop.call_soon_threadsafe(self.manager.submit, updates)
        self.start_coroutine(self.manager.wait_until_stored()).result(30)

    def get_metric(self, name, **labels):
        return self.registry.get_sample_value(f"streamer_{name}", labels)


@pytest.fixture
def start_manager(tmp_path, monkeypatch):
    """Return a function that starts a ManagerThread on `tmp_path`, with short retry and polling intervals."""
    monkeypatch.setattr(alert_queue, "MAX_RETRY_SECONDS", 0.03)
    monkeypatch.setattr(dispatcher, "FAILED_BATCH_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(thread, "RETRY_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(manager, "POLL_INTERVAL_SECONDS", 0.03)
    monkeypatch.setattr(manager, "SHUTDOWN_TIMEOUT_SECONDS", 0.1)
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(ManagerThread(tmp_path, **options))
