"""The log of what agents were told. It holds ids only, so that forgetting need not reach it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from backstory.config.home import home
from backstory.model.names import escape
from backstory.services.project import Project
from backstory.services.usage import metering
from backstory.system import files


class Injection(Struct):
    ts: datetime
    session: str | None
    items: list[tuple[str, str, str]]
    """Each one's project, kind and id."""
    tokens: int


def log(
    project: Project, session: str | None, items: Sequence[tuple[str, str, str]], tokens: int
) -> None:
    entry = Injection(datetime.now(UTC), session, list(items), tokens)
    files.append_to_log(project.state / "injections.jsonl", msgspec.json.encode(entry))
    metering.record_injected(project, tokens)
    if session:
        files.append_to_log(_told_path(session), "\n".join(id_ for _, _, id_ in items).encode())


def told(session: str | None) -> set[str]:
    return (
        set(files.read(_told_path(session)).decode(errors="replace").split("\n"))
        if session
        else set()
    )


def forget_told(session: str | None, before: datetime | None = None) -> None:
    """For when the agent has lost its context. With a time, only if it was told nothing since."""
    stamp = files.stamp_of(_told_path(session)) if session else None
    if session and stamp and not (before and stamp[1] > before.timestamp() * 1e9):
        _told_path(session).unlink(missing_ok=True)


def recent(project: Project, limit: int) -> list[Injection]:
    """Newest first."""
    found = []
    for line in reversed(files.read(project.state / "injections.jsonl").splitlines()):
        try:
            found.append(msgspec.json.decode(line, type=Injection))
        except msgspec.DecodeError:
            continue
    return found[:limit]


def _told_path(session: str) -> Path:
    return home() / "told" / escape(session)[:200]
