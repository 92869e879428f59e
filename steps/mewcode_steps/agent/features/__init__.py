"""What attaches to the agent loop through its callbacks."""
