"""The three tiers of what is learned, the session timeline and retrieval, in `coding`'s shapes."""

import time
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import Query
from msgspec import Struct
from pydantic import Field

from backstory.index.entities import Wanted
from backstory.learning.observations import gist
from backstory.model.quoting import tokens_in
from backstory.model.stamps import iso
from backstory.services import background, selection
from backstory.services.browsing import timeline
from backstory.services.knowledge import entity_lists
from backstory.services.knowledge.entity_lists import INSIGHT, Listed
from backstory.services.recalling import recall, retrieving
from backstory.web.api import parameters as p
from backstory.web.api.routing import Routes
from backstory.web.site import Visit

route = Routes("Learning")

T = TypeVar("T")
_Limit = Annotated[int, Query(ge=1, le=200)]


class Rows(Struct, Generic[T]):
    data: list[T]
    total: int
    limit: int
    offset: int


class Observation(Struct, rename="camel"):
    id: str
    summary: str
    project: str
    created_at: datetime
    agent: str
    actor: str
    session: str
    quality: str
    modified_files: list[str]


class Digest(Struct, rename="camel"):
    id: str
    summary: str
    project: str
    created_at: datetime
    date: date
    theme: str
    observation_ids: list[str]
    agents: list[str]
    files_touched: list[str]


class Insight(Struct, rename="camel"):
    id: str
    summary: str
    project: str
    created_at: str
    last_updated: str
    topic: str
    kind: str
    actor: str
    sessions: tuple[str, ...]
    metadata: dict[str, Any]


class Span(Struct, rename="camel"):
    id: str
    project: str
    start_at: datetime
    end_at: datetime
    observation_count: int
    entity_ids: list[str]


class Spans(Struct):
    sessions: list[Span]
    total: int
    limit: int


class Timeline(Struct):
    success: bool
    data: Spans


class Context(p.Body):
    cwd: Annotated[p.Name, Field(pattern=r"^/[^\x00]*$")] | None = None
    project: p.Name | None = None
    session: p.Name | None = None
    teams: list[p.Name] | p.Name = ""


class Question(p.Body):
    query: str = Field(min_length=1, max_length=500)
    budget: int = Field(recall.TOKENS, ge=100, le=5000)
    teams: list[p.Name] | p.Name = ""
    context: Context = Context()


class Effort(Struct):
    results_count: int
    tokens_used: int
    latency_ms: int
    reason: str


class Retrieved(Struct):
    markdown: str
    items: list[recall.Item]
    meta: Effort


@route("GET", "/api/coding/observations")
def list_observations(
    visit: Visit,
    project: p.ProjectId = "",
    q: p.Words = "",
    actor: p.Actor = "",
    agent: p.Agent = "",
    since: p.From = "",
    to: p.Until = "",
    quality: Annotated[
        Literal["low", "normal"] | None,
        Query(description="`low` is a prompt with no subject, such as “go on”."),
    ] = None,
    limit: _Limit = 50,
    offset: p.Offset = 0,
) -> Rows[Observation]:
    """List turns, newest first"""
    found, total = timeline.observations(
        selection.narrowed(visit.scope, project),
        p.filters(actor, agent, since=since, until=to),
        q,
        None if quality is None else quality == "low",
        slice(offset, offset + limit),
    )
    return Rows(list(map(_observation, found)), total, limit, offset)


@route("GET", "/api/coding/digests")
def list_digests(
    visit: Visit,
    project: p.ProjectId = "",
    q: p.Words = "",
    agent: p.Agent = "",
    since: p.From = "",
    to: p.Until = "",
    date: Annotated[str, Query(description="One day.")] = "",
    limit: _Limit = 50,
    offset: p.Offset = 0,
) -> Rows[Digest]:
    """List each project's days, newest first"""
    found, total = timeline.digests(
        selection.narrowed(visit.scope, project),
        p.filters(agent=agent, since=date or since, until=date or to),
        q,
        slice(offset, offset + limit),
    )
    return Rows(list(map(_digest, found)), total, limit, offset)


@route("GET", "/api/coding/insights")
def list_insights(
    visit: Visit,
    project: p.ProjectId = "",
    q: p.Words = "",
    topic: p.Words = "",
    retired: Annotated[bool, Query(alias="includeArchived")] = False,
    limit: _Limit = 50,
    offset: p.Offset = 0,
) -> Rows[Insight]:
    """List insights, newest first"""
    scope = selection.narrowed(visit.scope, project)
    background.learn_if_no_worker(*scope)
    wanted = Wanted(words=f"{q} {topic}", retired=retired, class_=INSIGHT)
    page = entity_lists.page(scope, wanted, offset, limit)
    return Rows(list(map(_insight, page.rows)), page.total, limit, offset)


@route("GET", "/api/coding/lsl/sessions")
def list_spans(
    visit: Visit, since: p.Since = "", limit: Annotated[int, Query(ge=1, le=500)] = 200
) -> Timeline:
    """List sessions with the knowledge that came from each, newest first"""
    background.learn_if_no_worker(*visit.scope)
    found, total = timeline.spans(visit.scope, p.filters(since=since), limit)
    taught = entity_lists.drawn_from(visit.scope, {session.id for session in found})
    spans = [
        Span(s.id, s.project, s.started, s.ended, s.prompts, taught.get((s.project, s.id), []))
        for s in found
    ]
    return Timeline(True, Spans(spans, total, limit))


@route("POST", "/api/retrieve")
def retrieve(body: Question) -> Retrieved:
    """Show what an agent would be told

    The agent is at `context.cwd`, or in the checkout of `context.project`, and `teams` can only
    narrow what it sees. With neither, it sees `teams`; with no teams either, nothing."""
    began, context = time.perf_counter(), body.context
    teams = body.teams or context.teams
    found = retrieving.retrieve(
        body.query,
        body.budget,
        Path(context.cwd) if context.cwd else None,
        context.project,
        [teams] if isinstance(teams, str) else teams,
        context.session,
    )
    background.wake()
    taken = round(1000 * (time.perf_counter() - began))
    effort = Effort(len(found.items), tokens_in(found.markdown), taken, found.reason)
    return Retrieved(found.markdown, found.items, effort)


def _observation(found: timeline.Observed) -> Observation:
    turn = found.turn
    lines = {"Intent": turn.intent, "Approach": turn.approach}
    lines |= {"Artifacts": ", ".join(turn.files), "Result": turn.result}
    summary = "\n".join(f"{name}: {text or 'none'}" for name, text in lines.items())
    quality = "low" if found.is_content_free else "normal"
    who = found.agent, turn.actor, turn.session
    return Observation(turn.id, summary, found.project, turn.ts, *who, quality, turn.files)


def _digest(found: timeline.Day) -> Digest:
    digest = found.digest
    turns = [(topic.name, turn) for topic in digest.topics for turn in topic.observations]
    return Digest(
        f"{digest.project}@{digest.day}",
        "\n".join(f"{name}: {gist(turn.intent or turn.result, 160)}" for name, turn in turns),
        digest.project,
        found.latest,
        digest.day,
        ", ".join(topic.name for topic in digest.topics[:5]),
        [turn.id for _, turn in turns],
        found.agents,
        sorted({path for _, turn in turns for path in turn.files}),
    )


def _insight(row: Listed) -> Insight:
    e = row.entity
    times = iso(e.created), iso(e.updated)
    return Insight(e.id, e.text, row.project, *times, e.name, e.kind, e.actor, e.sources, e.details)
