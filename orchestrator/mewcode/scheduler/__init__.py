"""Runs workflows on cron schedules, each slot once."""
