"""Taking a file lock, and asking about one. It is on the hooks' path, so it imports little."""

import fcntl


def take(descriptor: int) -> bool:
    """Never waits for a holder. One who is only asking is no holder, and is outwaited."""
    while not _try(descriptor, fcntl.LOCK_EX):
        if is_taken(descriptor):
            return False
    return True


def is_taken(descriptor: int) -> bool:
    if not _try(descriptor, fcntl.LOCK_SH):
        return True
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    return False


def _try(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
