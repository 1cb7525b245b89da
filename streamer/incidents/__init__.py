"""Incidents, track association and authorized traffic. Like the engine, this package has no clock and no I/O."""
