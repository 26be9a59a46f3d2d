"""What a PowerShell command does, and whether the rules let it."""
