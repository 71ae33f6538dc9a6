"""`blame`: for each line of a file, the person, agent, session and prompt behind it."""

import os
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from backstory.attribution.claims import ELSEWHERE, SAME, Claim
from backstory.attribution.code import Code
from backstory.model import events as ev
from backstory.model.errors import BadUsage
from backstory.model.sessions import one_line
from backstory.services import upkeep
from backstory.services.origins.evidence import History, Record
from backstory.services.origins.tracing import Trace
from backstory.services.project import Project, checkout_of

Confidence = Literal["high", "medium", "low"]
Match = Literal["exact", "reformatted", "shell", "moved"]

PROMPT_LENGTH = 300


class Origin(Struct, gc=False, kw_only=True):
    """Who asked for an edit. With no evidence, every field is None."""

    session: str | None = None
    actor: str | None = None
    agent: str | None = None
    prompt: str | None = None
    """Its start, on one line."""
    prompt_id: str | None = None
    edit_id: str | None = None
    """An edit, or the call of a shell command."""
    subagent: str | None = None
    """The session that holds the edit, if that is not `session`."""
    ts: datetime | None = None


class Line(Origin, gc=False):
    line: int
    text: str
    commit: str | None
    confidence: Confidence | None = None
    match: Match | None = None


class Blame(Struct):
    path: str
    revision: str | None
    """None for the file on disk."""
    lines: list[Line]
    note: str | None = None


def blame(
    project: Project, path: str, revision: str | None = None, top: Path | None = None
) -> Blame:
    """`path` is from `top`, which is the top of a worktree: by default the main one."""
    code = Code(top or project.root)
    commit, note = version_of(code, path, revision)

    def look(history: History) -> list[Line]:
        trace = Trace(history, code, path, commit)
        return lines_of(trace, range(len(trace.texts)))

    return Blame(path, commit, upkeep.read(project, lambda i: look(History(project, i))), note)


def located(typed: str, cwd: Path) -> tuple[Path, str]:
    """The top of the worktree around `cwd`, and the path from there of a file that was typed."""
    top = checkout_of(cwd).top
    try:
        typed.encode()
        path = (cwd / typed).resolve()
        # Other commands print paths from the top, and people paste those.
        if not os.path.exists(path) and os.path.exists(top / typed):
            path = (top / typed).resolve()
        inside = path.relative_to(top)
    except (ValueError, OSError, RuntimeError):  # The last is a loop of links.
        shown = os.fsencode(typed[:200]).decode(errors="replace")
        raise BadUsage(
            f"{shown!r} is not a path in this repository.", hint="Check the path, or pass --cwd."
        ) from None
    for folder in inside.parents[:-1]:
        if os.path.lexists(top / folder / ".git"):
            raise BadUsage(
                f"{folder} is a repository of its own, such as a submodule.",
                hint="Run the command in that folder.",
            )
    return top, inside.as_posix()


def version_of(code: Code, path: str, revision: str | None) -> tuple[str | None, str | None]:
    """The commit to read the file in, if not on disk, and what the reader should know of that."""
    if revision is not None:
        return code.known_commit(revision), None
    if not os.path.exists(code.top / path) and (commit := code.last_holder(path)):
        return commit, f"{path} is deleted. This is how it was in {commit[:8]}."
    return None, None


def lines_of(trace: Trace, rows: Iterable[int]) -> list[Line]:
    history, claims, lines = trace.history, trace.claims, []
    records = history.records({claim.evidence.key for claim in claims.values()})
    origins: dict[int, dict[str, Any]] = {}
    for row in rows:
        number, text = row + 1, trace.texts[row]
        commit = trace.commits[row].id if row in trace.commits else None
        if not (claim := claims.get(row)):
            lines.append(Line(number, text, commit))
            continue
        key = claim.evidence.key
        if key not in origins:
            origins[key] = asdict(origin_of(history, records[key]))
        lines.append(Line(number, text, commit, *_judged(claim, records[key]), **origins[key]))
    return lines


def origin_of(history: History, record: Record) -> Origin:
    """A subagent's work is that of the session in which a person asked for it."""
    edit, holder = record.event, record.place.session
    lineage = history.lineage(holder)
    session = next((s for s in lineage if s.relation != ev.SUBAGENT), lineage[-1])
    origin = Origin(
        session=session.id, actor=edit.actor, agent=session.agent, edit_id=edit.id, ts=edit.ts
    )
    origin.subagent = holder if holder != session.id else None
    if prompt := history.prompt_behind(record):
        origin.prompt, origin.prompt_id = (
            one_line(prompt.event.text, PROMPT_LENGTH),
            prompt.event.id,
        )
    return origin


def _judged(claim: Claim, record: Record) -> tuple[Confidence, Match]:
    rank = claim.rank
    if rank.place == ELSEWHERE:
        return "low", "moved"
    by_shell = record.event.kind == ev.CALL
    match: Match = "shell" if by_shell else "reformatted" if claim.reflowed else "exact"
    if not rank.anchored:
        return "low", match
    return "high" if match == "exact" and rank.is_new and rank.place == SAME else "medium", match
