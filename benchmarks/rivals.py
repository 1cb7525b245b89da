"""Baseline services for benchmarks.service: python -m benchmarks.rivals pyagrum|batched PORT.

Both run on gmqtt, and keep each track's latest values. They have no journal, tracker, stages or
validation, and publish only probabilities.
"""

import asyncio
import sys
from collections import defaultdict

import msgpack
import numpy as np
import uvloop

MAX_TRACKS = 10_000


async def serve_on_gmqtt(port, create_handlers):
    """`create_handlers(model, publish)` returns the functions for a reading and for a frame."""
    import gmqtt

    from streamer import load_model

    client, pack = gmqtt.Client("peer"), msgpack.Packer(default=lambda array: array.tolist()).pack

    def publish(kind, name, belief):
        client.publish(f"streamer/{kind}/{name}", pack(belief), qos=1, retain=kind == "belief")

    handlers = dict(zip(("sensor", "frame"), create_handlers(load_model("uav"), publish), strict=True))

    def handle_message(_client, topic, payload, _qos, _properties):
        _, kind, name = topic.split("/")
        handlers[kind](name, msgpack.unpackb(payload))

    client.on_message = handle_message
    client.on_subscribe = lambda *_: client.publish("streamer/status/peer", b"online", qos=1)
    await client.connect("127.0.0.1", port, version=gmqtt.constants.MQTTv311, keepalive=600)
    client.subscribe([gmqtt.Subscription(f"streamer/{kind}/+", qos=1) for kind in handlers])
    await asyncio.Event().wait()


def create_pyagrum_handlers(model, publish):
    from benchmarks.peer import Peer

    peer, latest_values = Peer(model, model.stages[0]), defaultdict(dict)

    def infer(track, values):
        latest_values[track].update((name, value) for name, value in values if value is not None)
        return peer.infer(latest_values[track])

    def handle_reading(track, body):
        publish("belief", track, {"track": track, "t": body["t"], "beliefs": infer(track, body["values"].items())})

    def handle_frame(sensor, body):
        names, rows = list(body["values"]), zip(body["track"], *body["values"].values(), strict=True)
        beliefs = [infer(track, zip(names, row, strict=True)) for track, *row in rows]
        columns = {output: np.transpose([row[output] for row in beliefs]) for output in model.outputs}
        publish("belief-frame", sensor, {"track": body["track"], "t": body["t"], "beliefs": columns})

    return handle_reading, handle_frame


def create_batched_handlers(model, publish):
    from benchmarks.batched_peer import BatchedPeer

    peer, track_indices, pending = BatchedPeer(model, model.stages[0]), {}, []
    input_indices = {name: index for index, name in enumerate(peer.encoders)}
    latest_values = np.full((len(input_indices), MAX_TRACKS), np.nan)

    def infer(values):
        return peer.infer(dict(zip(input_indices, values, strict=True)))

    def handle_reading(track, body):
        values = latest_values[:, track_indices.setdefault(track, len(track_indices))]
        for name, value in body["values"].items():
            if name in input_indices and value is not None:
                values[input_indices[name]] = peer.encoders[name].codes[value] if isinstance(value, str) else value
        if not pending:
            asyncio.get_running_loop().call_soon(flush_readings)
        pending.append((track, body["t"], values.copy()))

    def flush_readings():
        results = infer(np.stack([values for *_, values in pending], axis=1))
        for (track, t, _), *rows in zip(pending, *(result.T.tolist() for result in results.values()), strict=True):
            publish("belief", track, {"track": track, "t": t, "beliefs": dict(zip(results, rows, strict=True))})
        pending.clear()

    def handle_frame(sensor, body):
        indices = np.array([track_indices.setdefault(track, len(track_indices)) for track in body["track"]])
        for name, cells in body["values"].items():
            if name in input_indices:
                is_text = not model.network.inputs[name].clouds
                column = np.array(list(map(peer.encoders[name].codes.get, cells)) if is_text else cells, float)
                latest_values[input_indices[name], indices[column == column]] = column[column == column]
        publish(
            "belief-frame",
            sensor,
            {"track": body["track"], "t": body["t"], "beliefs": infer(latest_values[:, indices])},
        )

    return handle_reading, handle_frame


if __name__ == "__main__":
    name, port = sys.argv[1], int(sys.argv[2])
    handler_factories = {"pyagrum": create_pyagrum_handlers, "batched": create_batched_handlers}
    uvloop.run(serve_on_gmqtt(port, handler_factories[name]))
