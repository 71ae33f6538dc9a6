"""Dates as people type them."""

import re
from datetime import date, datetime, time, timedelta

from backstory.model.errors import BadUsage

_AGE = re.compile(r"(\d{1,4}) ?(h|hours?|d|days?|w|weeks?|mo|months?|y|years?)(?: ago)?")
_HOURS = {"h": 1, "d": 24, "w": 7 * 24, "m": 30 * 24, "y": 365 * 24}
_DAYS_BACK = {"today": 0, "yesterday": 1}


def boundary(text: str, now: datetime, end: bool) -> datetime:
    """The moment that `text` names. A whole day gives its start, or with `end` its end."""
    typed = text.strip().lower()
    try:
        if age := _AGE.fullmatch(typed):
            return now - timedelta(hours=int(age[1]) * _HOURS[age[2][0]])
        if typed in _DAYS_BACK:
            day = now.date() - timedelta(_DAYS_BACK[typed])
        elif parts := re.fullmatch(r"(\d{4})[-/.]?(\d\d?)[-/.]?(\d\d?)", typed):
            day = date(*map(int, parts.groups()))
        else:
            return datetime.fromisoformat(typed.upper()).astimezone()
        return datetime.combine(day + timedelta(end), time()).astimezone()
    except (ValueError, OverflowError):
        raise BadUsage(
            f"{text[:60]!r} is not a date that Backstory can be sure of.",
            hint="Write it like 2026-03-14, 2026-03-14T09:30, yesterday, 12h, 3d or 2w.",
        ) from None
