"""What the user and the project tell every agent: MEWCODE.md, its includes, and rules."""
