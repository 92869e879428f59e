"""Finds the commands and redirections in a Bash script."""
