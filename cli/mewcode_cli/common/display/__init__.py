"""Draws what the engine reports."""
