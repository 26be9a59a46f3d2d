"""Routines: saved prompts that run unattended, from the user's crontab or on request."""
