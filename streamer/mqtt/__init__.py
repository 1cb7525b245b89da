"""The MQTT client: connection, reconnection and outbox."""
