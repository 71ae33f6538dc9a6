"""Stamps: times in Unix milliseconds, as knowledge and Mubit have them."""

import re
from datetime import datetime, timedelta

from backstory.model.events import EPOCH, moment_of

# In the year 6429. Later stamps count as missing, so "9999-12-31" cannot outrank every edit.
MAX_STAMP = 2**47

_MILLISECOND = timedelta(milliseconds=1)
# Stricter than `fromisoformat`, whose grammar varies by Python version; replicas must agree.
_STAMP = re.compile(
    r"\d{4}-\d\d-\d\dT([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]\d\d:[0-5]\d)", re.ASCII
)


def read_stamp(*candidates: object) -> int:
    """The first that is a time in ISO 8601, or else 0."""
    for text in candidates:
        if isinstance(text, str) and _STAMP.fullmatch(text):
            try:
                stamp = (datetime.fromisoformat(text) - EPOCH) // _MILLISECOND
            except ValueError:
                continue
            if 0 <= stamp <= MAX_STAMP:
                return stamp
    return 0


def iso(stamp: int) -> str:
    return moment_of(stamp).isoformat(timespec="milliseconds").replace("+00:00", "Z")
