"""The incident history, and the delivery of alerts to MQTT, webhooks, Apprise and TAK."""
