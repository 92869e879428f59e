"""Reads the YAML files that users write, and says exactly what is wrong with them."""
