"""Decodes Remote ID receivers' messages."""
