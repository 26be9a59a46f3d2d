"""What users add to the agent: instruction files, hooks, skills, subagents and plugins."""
