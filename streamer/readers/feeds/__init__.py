"""Decodes flight logs, telemetry links and aircraft feeds."""
