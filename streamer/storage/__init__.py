"""The journal and the state directory."""
