"""Prompts that come later: in this session, or as routines that the crontab starts."""
