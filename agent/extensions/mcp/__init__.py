"""MCP in a session: where servers are configured, and their prompts, mentions and instructions."""
