"""Scaling out on NATS JetStream: gateways fill a replicated stream, and workers share its partitions."""
