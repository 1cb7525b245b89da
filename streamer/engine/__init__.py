"""Track state in event time. This package uses no clock, socket or metrics: time enters as events."""
