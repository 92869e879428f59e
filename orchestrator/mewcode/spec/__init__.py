"""The workflow language: reading, checking and evaluating a file."""
