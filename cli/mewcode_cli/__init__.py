"""The `mewcode` command."""
