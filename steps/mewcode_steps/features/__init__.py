"""What attaches to the agent loop."""
