"""Git worktrees: second checkouts, in which an agent's changes stay apart from the user's."""
