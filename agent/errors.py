"""The failure that a user can put right."""


class UserError(Exception):
    """Shown as its message alone, never as a traceback. The message names the cause and, where it can, the fix."""
