"""Putting the operating system's and the libraries' failures in a user's terms."""

import sqlite3

from backstory.model.errors import BackstoryError
from backstory.system import files


class StorageFailed(BackstoryError):
    kind = "storage"


def explained(error: Exception) -> BackstoryError:
    """Raises the error again if it is a fault in Backstory, whose traceback is the report."""
    if files.lacks_room(error):
        return StorageFailed(
            "The disk is full. Nothing is lost.", hint="Free some space and run the command again."
        )
    if isinstance(error, OSError | sqlite3.OperationalError):
        return StorageFailed(
            f"A file could not be used: {error}.",
            hint="Check its permissions and the disk's free space, then run the command again.",
        )
    if isinstance(error, UnicodeEncodeError):
        return BackstoryError(
            f"{error.object[:80]!a} is not valid UTF-8.", hint="Type or rename it in UTF-8."
        )
    raise error
