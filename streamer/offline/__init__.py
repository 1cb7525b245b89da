"""Runs files through the engine, for replay and scoring."""
