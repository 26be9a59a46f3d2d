"""Running commands: processes, their output, the user's shell and the sandbox."""
