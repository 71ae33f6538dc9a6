"""`kb/usage/<writer>.json`: one writer's totals by day, for any program to add up."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, timedelta

import msgspec
from msgspec import Struct

from backstory.model import history, layout
from backstory.model.errors import BadRecord
from backstory.model.events import EPOCH, FORMAT, UNREADABLE, Tokens
from backstory.model.usage.calls import INJECTED, Call, Name


class Daily(Struct):
    date: date
    actor: Name
    agent: Name
    model: Name
    calls: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int


class UsageFile(Struct):
    format: int
    project: str
    user_hash: str
    daily: list[Daily]


def date_of(day: int) -> date:
    return EPOCH.date() + timedelta(day)


def day_lines(day: int, calls: Iterable[Call]) -> bytes:
    """The rows of one day. They are kept as bytes, so that a turn works out only its own day."""
    groups = defaultdict[tuple[str, str, str], list[tuple[int, ...]]](list)
    for call in calls:
        if isinstance(call.tokens, Tokens) and call.source != INJECTED and call.day == day:
            figures = call.count, *msgspec.structs.astuple(call.tokens)
            groups[call.actor, call.agent, call.model].append(figures)
    return b",\n".join(
        msgspec.json.encode(Daily(date_of(day), *key, *map(sum, zip(*counts, strict=True))))
        for key, counts in sorted(groups.items())
    )


def dump(project: str, writer: str, days: Iterable[bytes]) -> bytes:
    empty = msgspec.json.encode(UsageFile(FORMAT, project, writer, []))
    return empty.removesuffix(b"]}") + b"\n" + b",\n".join(days) + b"\n]}\n"


def still_true(old: bytes, current: bytes, project: str, writer: str) -> bytes:
    """The rows that both files have."""
    rows = ({line.rstrip(b",") for line in data.splitlines()[1:-1]} for data in (old, current))
    return dump(project, writer, sorted(set.intersection(*rows)))


def check(path: str, data: bytes, project: str) -> None:
    try:
        parsed = msgspec.json.decode(data, type=UsageFile)
    except UNREADABLE as error:
        raise BadRecord(f"it is damaged ({error})") from None
    history.check_claims(parsed.format, parsed.project, project)
    if path != layout.usage_path(parsed.user_hash):
        raise BadRecord("it speaks for another writer")
