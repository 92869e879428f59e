"""The built-in kinds of phase."""
