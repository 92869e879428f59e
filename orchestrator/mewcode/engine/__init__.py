"""Runs phases against the journal. It knows no kind of phase by name."""
