"""Workflows: JavaScript that directs many subagents, and can do nothing else."""
