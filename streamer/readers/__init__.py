"""Converts files, feeds and mapped messages to events."""
