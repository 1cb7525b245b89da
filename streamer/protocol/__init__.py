"""MQTT topics and payloads, and belief messages as JSON Lines."""
