"""The MCP client. The SDK is slow to load, so only `connection` and what it imports may use it."""
