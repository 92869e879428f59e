"""Turns a chat's events into lines for a terminal."""
