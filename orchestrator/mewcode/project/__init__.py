"""A project's one environment: its commands, programs and variables. Detecting them runs nothing."""
