"""Shipped models, feed mappings and deployment settings; installed as streamer.configs."""
