"""`mewcode mcp serve`: workflows as tools for other agents."""
