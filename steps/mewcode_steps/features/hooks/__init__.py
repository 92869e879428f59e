"""Hooks: what the user has configured to happen at the events of a run."""
