"""Limits on how often tools are called."""
