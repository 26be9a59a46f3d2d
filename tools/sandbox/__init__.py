"""Confines commands to what the user allows. Rules judge what a command says; the sandbox bounds what it does."""

import re


def lasting_path(real: str) -> str:
    """The same for an entry of /tmp, whether or not `private_temp` has moved it into the session's folder just now."""
    return re.sub(r"/reins-\w+/own/", "/", real, count=1) if "/own/" in real else real
