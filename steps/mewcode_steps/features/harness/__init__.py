"""Tools with which an agent changes its own hooks, rules, settings and memories."""
