"""Confines commands with bubblewrap. docs/security.md says what that does and does not protect."""
