"""The completeness critic."""
