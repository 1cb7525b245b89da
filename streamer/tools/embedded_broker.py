"""The demo's MQTT broker: amqtt on a free loopback port, keeping nothing on disk.

It runs in a child process. On the service's own event loop it would deliver one message per iteration, and no batch
would form. The child exits when its standard input closes, so it cannot outlive a parent that is killed.

`create_amqtt_broker` wraps the private `Broker._client_message_loop` and its handler's `wait_disconnect`.
tests/tools/test_embedded_broker.py covers both, and pyproject.toml caps the version.
"""

import asyncio
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from subprocess import PIPE, Popen
from typing import Any

from streamer.asyncio_helpers import run
from streamer.errors import InputError

_HOST = "127.0.0.1"
_CONFIG = {
    "listeners": {"default": {"type": "external"}},
    "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
}


@contextmanager
def run_embedded_broker() -> Iterator[str]:
    """Run an MQTT 3.1.1 broker for the duration of the block, and yield its URL."""
    # A separate session keeps SIGINT from stopping the broker before the service has disconnected.
    with Popen([sys.executable, "-P", "-m", __name__], stdin=PIPE, stdout=PIPE, start_new_session=True) as child:
        assert child.stdout
        if not (port := child.stdout.readline().strip()):
            raise InputError("the demo's broker did not start; its error is above")
        yield f"mqtt://{_HOST}:{int(port)}"


def create_amqtt_broker(config: dict[str, Any]) -> Any:
    """Create a broker that delivers a client's queued messages before it handles the client's disconnection.

    Unpatched, amqtt 0.12 drops acknowledged messages when their sender disconnects.
    """
    from amqtt.broker import Broker

    broker = Broker(config)
    message_loop = broker._client_message_loop

    async def run_draining_loop(session: Any, handler: Any) -> None:
        wait_disconnect = handler.wait_disconnect

        async def wait_disconnect_and_drain() -> Any:
            disconnect_result = await wait_disconnect()
            has_pending = True
            while has_pending:
                has_pending = not session.delivered_message_queue.empty()
                await asyncio.sleep(0.005)
            return disconnect_result

        handler.wait_disconnect = wait_disconnect_and_drain
        await message_loop(session, handler)

    broker._client_message_loop = run_draining_loop
    return broker


async def _serve() -> None:
    # amqtt logs a warning for every disconnection.
    logging.disable()
    broker = create_amqtt_broker(_CONFIG)
    await broker.start()
    # Use an external listener, because amqtt does not expose the port that it bound.
    server = await asyncio.start_server(partial(broker.stream_connected, listener_name="default"), _HOST, 0)
    with suppress(BrokenPipeError):
        print(server.sockets[0].getsockname()[1], flush=True)
        await asyncio.to_thread(sys.stdin.read)
    # There is no state to save, and amqtt's own shutdown waits for messages still in flight.
    os._exit(0)


if __name__ == "__main__":
    run(_serve())
