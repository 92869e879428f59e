"""The interactive frontend: the prompt, its keys, the status line and dialogs."""
