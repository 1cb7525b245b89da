"""MQTT clients beside the service: bridge, recorder, monitor, publisher and demo."""
