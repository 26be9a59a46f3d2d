"""Reaching the user outside the conversation: notices, files and pages."""
