"""Routines: saved prompts that cron runs while Reins is closed."""
