"""The append-only record of a run, from which everything else is read."""
