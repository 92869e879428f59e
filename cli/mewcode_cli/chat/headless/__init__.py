"""Frontends without a screen."""
