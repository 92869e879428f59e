"""What the frontends share: options, carrying out a run, and display."""
