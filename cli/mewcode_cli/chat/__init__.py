"""Chat: the workflow `chat`, with a person at a terminal, a script or an editor on the other side."""
