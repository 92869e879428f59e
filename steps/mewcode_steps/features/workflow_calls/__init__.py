"""Workflows that an agent runs as children."""
