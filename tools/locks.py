"""Locks between processes. The system drops one when its descriptor is closed, also after a kill."""

import fcntl


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """False if somebody else has it."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
