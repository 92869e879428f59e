"""Readings of finished or running work: metrics, the audit, exports and `flow watch`."""
