"""The names of a store's files."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from backstory.model.names import escape

STORE = ".backstory"
MANIFEST = "store.json"
PRIVATE = "var/private/"
"""Mirrors the store's layout, for what is never shared."""
RECEIPT = "imported"
"""Beside the cursors: what the last import saw, so that the next may open no database."""
ROLL_AT = 2**20

_HISTORY = re.compile(
    rf"(?:{PRIVATE})?history/\d{{4}}/\d\d/([\w%-]{{1,210}})\.([0-9a-f]{{32}})\.(\d{{4,6}})\.jsonl",
    re.ASCII,
)


class HistoryName(NamedTuple):
    escaped_session: str
    writer: str
    part: int


def history_path(session: str, writer: str, part: int, started: datetime) -> str:
    day = started.astimezone(UTC)
    return f"history/{day.year:04}/{day.month:02}/{escape(session)}.{writer}.{part:04}.jsonl"


def history_name(path: str) -> HistoryName | None:
    match = _HISTORY.fullmatch(path)
    return HistoryName(match[1], match[2], int(match[3])) if match else None
