"""A ranked outline of a repository."""
