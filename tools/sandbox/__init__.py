"""Confines commands with bubblewrap. Rules judge what a command says; the sandbox bounds what it does."""
