"""The front end for editors, which speaks the Agent Client Protocol. See docs/editors.md."""
