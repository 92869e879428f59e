"""Decides what an agent may do."""
