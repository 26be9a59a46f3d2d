"""MCP servers and their tools. Only `link`, `streams`, `remote` and `oauth` import the slow `mcp` package."""
