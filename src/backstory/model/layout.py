"""The names of a store's files."""

import re
from datetime import UTC, date, datetime
from functools import cache
from typing import NamedTuple

from backstory.model.names import escape

STORE = ".backstory"
MANIFEST = "store.json"
SKELETON = (MANIFEST, ".gitignore", ".gitattributes")
GRAPHS = "kb/knowledge-graph/"
FORGOTTEN = "kb/forgotten/"
WRITERS = "kb/writers/"
USAGE = "kb/usage/"
LOCAL = "var/"
"""Nothing under it is ever committed or sent."""
PRIVATE = LOCAL + "private/"
"""Mirrors the store's layout, for what is never shared."""
PRIVATE_SESSIONS = PRIVATE + "sessions/"
OTHERS = PRIVATE + "others/"
"""Likewise, for other people's work that was copied from another tool's files."""
KNOWLEDGE_ONLY = PRIVATE + "knowledge-only"
"""Repeats the binding's choice, so that losing the user's folder does not start sharing."""
SET_ASIDE = LOCAL + "set-aside/"
DAMAGED = LOCAL + "damaged/"
LOG = LOCAL + "sync.log"
RECEIPT = "imported"
"""Beside the cursors: what the last import saw, so that the next may open no database."""

GRAPH_PARTS = 128
ROLL_AT = 2**20
MAX_FILE = 96 * 2**20
"""Git hosts refuse files of 100 MiB."""

_HISTORY = (
    rf"(?a)(?:(?:{PRIVATE}|{OTHERS})?history/|(?:{OTHERS})?{USAGE})\d{{4}}/\d\d/"
    r"([\w%-]{1,210})\.([0-9a-f]{32})\.(\d{4,6})\.jsonl"
)


class HistoryName(NamedTuple):
    escaped_session: str
    writer: str
    part: int


def history_path(session: str, writer: str, part: int, started: datetime) -> str:
    day = started.astimezone(UTC)
    return f"history/{day.year:04}/{day.month:02}/{escape(session)}.{writer}.{part:04}.jsonl"


def ledger_path(name: str, writer: str, day: date) -> str:
    return f"{USAGE}{day.year:04}/{day.month:02}/{name}.{writer}.0001.jsonl"


def is_local(path: str) -> bool:
    """Whether the file stays on this machine."""
    return path.startswith(LOCAL)


def is_others(path: str) -> bool:
    """Whether it is a local copy of other people's work, though it bears this writer's id."""
    return path.startswith(OTHERS)


def is_ledger(path: str) -> bool:
    """A history file that holds a day's calls, and no session."""
    return path.removeprefix(OTHERS).startswith(USAGE) and path.endswith(".jsonl")


def history_name(path: str) -> HistoryName | None:
    match = re.fullmatch(_HISTORY, path)
    return HistoryName(match[1], match[2], int(match[3])) if match else None


def graph_path(project: str) -> str:
    return f"{GRAPHS}{escape(project)}.json"


@cache
def graph_paths(project: str) -> tuple[str, ...]:
    """The main file, and then the parts that a large graph has."""
    parts = (f"{GRAPHS}{escape(project)}.{number:03}.json" for number in range(GRAPH_PARTS))
    return graph_path(project), *parts


def card_path(writer: str) -> str:
    return f"{WRITERS}{writer}.json"


def is_card(path: str) -> bool:
    return bool(re.fullmatch(rf"{WRITERS}[0-9a-f]{{32}}\.json", path))


def usage_path(writer: str) -> str:
    return f"{USAGE}{writer}.json"


def is_usage_file(path: str) -> bool:
    return bool(re.fullmatch(rf"{USAGE}[0-9a-f]{{32}}\.json", path))


def forget_path(name: str) -> str:
    return f"{FORGOTTEN}{name}.json"


def name_of(forget_path: str) -> str:
    return forget_path.removeprefix(FORGOTTEN).removesuffix(".json")


def is_forget_record(path: str) -> bool:
    return bool(re.fullmatch(rf"{FORGOTTEN}[0-9a-f]{{32}}\.json", path))
