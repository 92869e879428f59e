"""Keeps a conversation inside its model's context window."""
