"""Sessions, search, blame and usage, in the shapes that the commands give with `--json`."""

from itertools import islice
from typing import Annotated, Any

from fastapi import Query
from msgspec import Struct
from msgspec.structs import asdict, replace

from backstory.index.catalogue import Contributor
from backstory.model.errors import BadUsage
from backstory.model.events import KNOWLEDGE, SEARCHABLE, Event
from backstory.model.names import words_in
from backstory.model.sessions import Session
from backstory.services import background, selection
from backstory.services.browsing import chapters, sessions
from backstory.services.origins import blaming, code_files
from backstory.services.searching import search
from backstory.services.searching.candidates import Hit
from backstory.services.usage import usage
from backstory.web.api import parameters as p
from backstory.web.api.routing import Routes
from backstory.web.site import Visit

route = Routes("History")

_KINDS = (*SEARCHABLE, KNOWLEDGE)
_GROUPS = ("passage", "session")


class Sessions(Struct):
    sessions: list[Session]
    more: bool


class Transcript(Struct):
    session: Session
    children: list[Session]
    events: list[Event]
    more: bool


class Changes(Struct):
    changes: list[sessions.Change]


class Contributors(Struct):
    contributors: list[Contributor]


class Hits(Struct):
    hits: list[Hit]
    mode: str
    note: str | None


class Usage(Struct):
    rows: list[dict[str, Any]]
    total: usage.Figures
    own: usage.Figures
    injected_tokens: int
    unpriced_models: list[str]


@route("GET", "/api/v1/sessions")
def list_sessions(
    visit: Visit,
    project: p.ProjectId = "",
    actor: p.Actor = "",
    agent: p.Agent = "",
    file: p.File = "",
    since: p.Since = "",
    until: p.Until = "",
    subagents: bool = False,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    offset: p.Offset = 0,
) -> Sessions:
    """List sessions, newest first"""
    scope, end = selection.narrowed(visit.scope, project), offset + limit
    found = sessions.recent(scope, p.filters(actor, agent, file, since, until), subagents, end + 1)
    return Sessions(found[offset:end], len(found) > end)


@route("GET", "/api/v1/sessions/{id}")
def get_session(
    visit: Visit,
    id: str,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    offset: p.Offset = 0,
) -> Transcript:
    """Read a session

    The start of its id is enough. `limit` and `offset` count events."""

    def look(found: chapters.Chapters) -> Transcript:
        events = list(islice(found.events(), offset, offset + limit + 1))
        return Transcript(found.session, found.children, events[:limit], len(events) > limit)

    return chapters.read(visit.scope, id, look)


@route("GET", "/api/v1/sessions/{id}/changes")
def get_changes(visit: Visit, id: str, file: p.File = "") -> Changes:
    """List a session's edits, with the prompts that caused them"""
    return Changes(sessions.changes(visit.scope, id, file))


@route("GET", "/api/v1/contributors")
def list_contributors(visit: Visit, project: p.ProjectId = "") -> Contributors:
    """List who has worked, and how much"""
    return Contributors(sessions.contributors(selection.narrowed(visit.scope, project)))


@route("GET", "/api/v1/search", quick_if="keyword")
def search_history(
    visit: Visit,
    q: Annotated[str, Query(pattern=r"\S", description='Words in "quotes" must be together.')],
    keyword: Annotated[bool, Query(description="Match words only, not meaning.")] = False,
    by: Annotated[str, Query(description="`session` keeps each session's best.")] = "passage",
    kind: Annotated[str, Query(description=f"Any of {', '.join(_KINDS)}, as `a,b`.")] = "",
    project: p.ProjectId = "",
    actor: p.Actor = "",
    agent: p.Agent = "",
    file: p.File = "",
    branch: str = "",
    since: p.Since = "",
    until: p.Until = "",
    limit: Annotated[int, Query(ge=1, le=200)] = 10,
) -> Hits:
    """Search conversations, commands, diffs and knowledge"""
    filters = p.filters(actor, agent, file, since, until)
    filters = replace(filters, kinds=_chosen("kind", kind, _KINDS), branch=branch or None)
    query = search.Query(q, filters, limit, "session" in _chosen("by", by, _GROUPS), keyword)
    results = search.search(selection.narrowed(visit.scope, project), query)
    if results.note:  # Something may be waiting to be embedded.
        background.wake()
    return Hits(results.hits, results.mode, results.note)


@route("GET", "/api/v1/blame")
def blame_file(
    visit: Visit,
    path: Annotated[str, Query(max_length=1024, description="From the top of the checkout.")],
    rev: Annotated[str, Query(max_length=1024, description="By default, on disk.")] = "",
    project: p.ProjectId = "",
) -> blaming.Blame:
    """Show who prompted each line of a file"""
    checkout, top = code_files.checkout_for([visit.checkout(project)], None, visit.cwd)
    return blaming.blame(checkout, blaming.located(path, top)[1], rev or None, top)


@route("GET", "/api/v1/usage")
def get_usage(
    visit: Visit,
    by: Annotated[str, Query(description=f"Any of {', '.join(usage.DIMENSIONS)}, as `a,b`.")] = "",
    project: p.ProjectId = "",
    actor: p.Actor = "",
    agent: p.Agent = "",
    file: p.File = "",
    since: p.Since = "",
    until: p.Until = "",
) -> Usage:
    """Show tokens and their estimated cost

    Each row has its labels, by default the day, and the fields of `total`."""
    names = _chosen("by", by, usage.DIMENSIONS) or ("day",)
    scope = selection.narrowed(visit.scope, project)
    report = usage.report(scope, names, p.filters(actor, agent, file, since, until))
    rows = [dict(zip(names, row.labels, strict=True)) | asdict(row.figures) for row in report.rows]
    return Usage(rows, report.total, report.own, report.injected_tokens, report.unpriced_models)


def _chosen(name: str, typed: str, known: tuple[str, ...]) -> tuple[str, ...]:
    words = tuple(words_in(typed))
    if not set(words) <= set(known):
        raise BadUsage(f"{typed[:80]!r} cannot be `{name}`.", f"Choose from {', '.join(known)}.")
    return words
