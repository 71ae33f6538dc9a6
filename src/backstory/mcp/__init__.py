"""The MCP server: what an agent can ask for itself."""
