"""The PowerShell tool: the Bash tool's runner and sandbox, with pwsh as the shell."""
