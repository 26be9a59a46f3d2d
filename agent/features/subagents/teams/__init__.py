"""Agent teams: named subagents that share the lead's checklist, and that a message or a task wakes again."""
