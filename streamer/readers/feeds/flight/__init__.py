"""Derives the state of a flight from an autopilot's telemetry, whatever its format."""
