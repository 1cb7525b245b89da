"""Publishes open incidents and silent sensors as retained MQTT messages."""

from collections.abc import Sequence

from streamer.alerts.alert import Alert
from streamer.alerts.channels.base import Channel, DeliveryError
from streamer.mqtt.outbox import Outbox
from streamer.protocol.payloads import Encoding, create_encoder
from streamer.protocol.topics import Topics


class MqttChannel(Channel):
    """`send` has no timeout: `outbox` retransmits until the broker acknowledges.

    The messages are diagnostics to `outbox`, so that an ACL which denies them blocks no belief.
    """

    batch_size = 64
    mirrors_state = True
    includes_paths = True

    def __init__(self, outbox: Outbox, topics: Topics, encoding: Encoding) -> None:
        super().__init__("mqtt")
        self._outbox, self._topics, self._encode = outbox, topics, create_encoder(encoding)

    async def send(self, alerts: Sequence[Alert]) -> None:
        (alert,) = alerts
        if "sensor" in alert.body:
            topic = self._topics.build_topic("silence", alert.body["sensor"])
        else:
            topic = self._topics.build_topic("incident", alert.body["id"])
        is_final = alert.type in ("incident.closed", "sensor.returned")
        denied_count = self._outbox.denied_count
        self._outbox.put(topic, self._encode(alert.body), retain=not is_final, role="diagnostic")
        if is_final:
            self._outbox.put(topic, b"", retain=True, role="diagnostic")
        await self._outbox.wait_until_drained()
        if self._outbox.denied_count > denied_count:
            raise DeliveryError(f"the broker denied a message; allow {topic.rpartition('/')[0]}/# in its ACL")
