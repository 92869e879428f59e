"""Kinds of phase."""
