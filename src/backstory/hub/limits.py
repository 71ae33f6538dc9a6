"""What the hub refuses, and how it says so. docs/hub.md lists the limits."""

import math
import time
from collections.abc import Mapping

ITEM_BYTES = 8 * 2**20
REPLY_BYTES = 16 * 2**20
"""A page or a timeline ends with the entry that passes this."""
ID_BYTES = 1000
TIMELINE = 5000
EVIDENCE = 100
SEARCHED_CHARACTERS = 200_000
JOB_HOURS = 24


class Refused(Exception):
    def __init__(self, status: int, message: str, headers: Mapping[str, str] = {}) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


def is_name(text: str) -> bool:
    return text.isprintable() and len(text.encode()) <= ID_BYTES


class Rate:
    """A token may spend a minute's requests at once, and regains them evenly."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._paid_until: dict[str, float] = {}

    def spend(self, token: str) -> None:
        if not self.per_minute:
            return
        now = time.monotonic()
        until = max(now, self._paid_until.get(token, now)) + 60 / self.per_minute
        if (wait := until - now - 60) > 1e-6:
            raise Refused(
                429,
                f"A token can make {self.per_minute:,} requests a minute. Try again shortly.",
                {"Retry-After": str(math.ceil(wait))},
            )
        self._paid_until[token] = until
