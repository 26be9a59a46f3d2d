"""The tools that start subagents and talk to them. What a subagent is, they are told from above."""
