"""Which model answers a call."""
