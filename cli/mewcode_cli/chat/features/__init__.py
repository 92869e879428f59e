"""What a chat adds to each of its agents."""
