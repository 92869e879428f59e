"""The orchestrator: workflow language, engine, journal, budget and workspace."""
