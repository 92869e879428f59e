"""Runs on many machines: Temporal dispatches, PostgreSQL holds the journal, and the engine is the same."""
