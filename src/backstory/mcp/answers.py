"""What each tool says. `scope` is never empty, and its first project is the agent's own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from itertools import chain
from math import inf
from pathlib import Path

from backstory.index.catalogue import Filters
from backstory.mcp.pages import Block, page_of
from backstory.model import diffs
from backstory.model import events as ev
from backstory.model.dates import boundary
from backstory.model.display import call_text, counted, stamp
from backstory.model.errors import BadUsage, NotFound
from backstory.model.events import Event
from backstory.model.sessions import Session, one_line
from backstory.services import background
from backstory.services.browsing import activity, chapters, sessions
from backstory.services.browsing.chapters import Chapters
from backstory.services.knowledge import knowledge, standing
from backstory.services.project import Project
from backstory.services.recalling import recall
from backstory.services.searching import search
from backstory.services.searching.search import Found, Query
from backstory.services.setup import health
from backstory.system.checkouts import from_top

Scope = Sequence[Project]

_HITS, _HITS_PAST_MUTED = 30, 500
_PAGES_AHEAD = 30
_SNIPPET, _LESSON, _TOOL_TEXT = 400, 2000, 400


def filters(actor: str | None, file: str | None, since: str | None, kind: str | None) -> Filters:
    start = boundary(since, datetime.now().astimezone(), end=False) if since else None
    kinds = (kind,) if kind else ()
    return Filters(actor=actor or None, file=_relative(file), since=start, kinds=kinds)


def hits(scope: Scope, text: str, chosen: Filters, page: int) -> str:
    background.learn_if_no_worker(scope[0])
    for limit in (_HITS, _HITS_PAST_MUTED):
        found = search.search(scope, Query(text, chosen, limit, snippet=_SNIPPET)).found
        heard = [each for each in found if not recall.is_muted(each.project, each.hit)]
        if len(found) < limit or len(heard) >= _HITS:
            break
    background.wake()
    if not heard:
        return "Nothing matches. Try other words, or fewer filters."
    return page_of(map(_hit_block, heard[:_HITS]), page)


def latest(scope: Scope, chosen: Filters, page: int) -> str:
    projects = {project.id: project for project in reversed(scope)}
    for limit in (_HITS, _HITS_PAST_MUTED):
        every = sessions.recent(scope, chosen, False, limit)
        found = [s for s in every if not _muting(projects.get(s.project, scope[0]), s)(s.actor)]
        if len(every) < limit or len(found) >= _HITS:
            break
    if not found:
        return "No session matches. Try fewer filters."
    return page_of((Block(_facts(session), session.label) for session in found[:_HITS]), page)


def recalled(prompt: str, caller: str | None) -> str:
    return recall.recall(Path.cwd(), prompt, caller).markdown or (
        "Nothing relevant, beyond what this session was already told. `search` looks more widely."
    )


def transcript(scope: Scope, prefix: str, page: int | None, around: str | None, full: bool) -> str:
    _, is_muted = opened(scope, prefix)

    def blocks(whole: Chapters) -> Iterator[Block]:
        session = whole.session
        family = [f"A {session.relation} of session {session.parent}"] if session.parent else []
        family += [f"Has a {child.relation}: session {child.id}" for child in whole.children]
        yield Block(_facts(session), "\n".join(family))
        for event in whole.events():
            if event.kind in ev.SEARCHABLE and not is_muted(event.actor):
                yield _event_block(event, full)

    return chapters.read(scope, prefix, lambda c: page_of(blocks(c), page, around, _PAGES_AHEAD))


def changes(scope: Scope, prefix: str, file: str | None, page: int) -> str:
    session, is_muted = opened(scope, prefix)
    wanted = _relative(file)
    # A change does not say who wrote its prompt.
    with_prompts = not any(is_muted(work.actor) for work in session.contributors)

    def blocks(found: Iterable[sessions.Change]) -> Iterator[Block]:
        prompt = None
        for change in found:
            if with_prompts and change.prompt and change.prompt != prompt:
                yield Block("[prompt]", one_line(change.prompt, 300))
            prompt = change.prompt
            yield _event_block(change.edit, full=True)

    def look(whole: Chapters) -> str:
        family, ahead = whole.family, inf
        found: Iterable[sessions.Change] = (
            change
            for chapter in range(len(whole))
            for change in whole.changes_in(chapter, wanted)
            if not is_muted(change.edit.actor)
        )
        is_all = not wanted and not any(is_muted(w.actor) for s in family for w in s.contributors)
        if is_all and len(whole) > 1:
            count, paths = sum(s.edits for s in family), {p for s in family for p in s.files}
            ahead = _PAGES_AHEAD
        else:
            found = list(found)
            count, paths = len(found), {change.edit.path for change in found}
        if not count:
            return "No such edits were recorded. Agents keep no diff of what shell commands change."
        totals = f"{counted(count, 'edit')} to {counted(len(paths), 'file')}"
        every = chain([Block(totals, "\n".join(sorted(paths)))], blocks(found))
        return page_of(every, page, ahead=ahead)

    return chapters.read(scope, prefix, look)


def contributors(scope: Scope, prefix: str | None, page: int) -> str:
    if prefix:
        opened(scope, prefix)
    blocks = [
        Block(
            f"{person.actor}: {counted(person.sessions, 'session')}, "
            f"{counted(person.prompts, 'prompt')}, {counted(person.files, 'file')} edited, "
            f"last active {stamp(person.last_active)}"
        )
        for person in sessions.contributors(scope, prefix or None)
    ]
    return page_of(blocks, page) if blocks else "No session has been recorded yet."


def status(scope: Scope, page: int) -> str:
    """Names no path or remote, and nothing that is out of scope."""
    here = health.status(scope[0])
    facts = [
        f"user: {here.actor}",
        f"sessions: {here.sessions}",
        f"knowledge entries: {activity.knowledge(scope[:1])}",
        f"last activity: {stamp(here.last_activity) if here.last_activity else 'none'}",
        f"search: {'by keyword and meaning' if here.search == 'hybrid' else 'by keyword'}",
    ]
    if here.problems:
        facts.append(f"problems, which the user can see with `backstory doctor`: {here.problems}")
    blocks = [Block(f"This project: {here.project}", "\n".join(facts))]
    if others := sorted({project.id for project in scope} - {here.project}):
        blocks.append(Block("Also searched, being in the same team:", "\n".join(others)))
    return page_of(blocks, page)


def remembered(scope: Scope, text: str, kind: str, caller: str | None) -> str:
    if not text.strip():
        raise BadUsage("There is nothing to remember.", hint="Give the lesson as `text`.")
    entity = knowledge.remember(scope[0], text, kind, caller)
    background.wake()
    if entity.is_retired:
        return "A person has retired this lesson, so it was not recorded again."
    return "Remembered. The user can review it with `backstory kb list`."


def opened(scope: Scope, prefix: str) -> tuple[Session, Callable[[str], bool]]:
    """A session out of scope gets the same answer as one that does not exist."""
    try:
        project, session = sessions.locate(scope, prefix)
    except NotFound as error:
        raise NotFound(error.message, hint="Use `search` to find a session's id.") from None
    is_muted = _muting(project, session)
    if all(is_muted(work.actor) for work in session.contributors):
        raise NotFound("The user has muted this session's author.", hint="Go on without it.")
    return session, is_muted


def _muting(project: Project, session: Session) -> Callable[[str], bool]:
    """Whether a person's part in this session is muted."""
    muted = standing.muted()
    return cache(lambda actor: standing.is_muted_work(project, session.id, actor, muted))


def _relative(file: str | None) -> str | None:
    """Agents tend to give absolute paths, and history holds relative ones."""
    if file and file.startswith("/"):
        return from_top(file.replace("\0", "")) or file
    return file or None


def _facts(session: Session) -> str:
    people = ", ".join(work.actor for work in session.contributors)
    return (
        f"[session {session.id}, {people}, {session.agent}, {stamp(session.started)}, "
        f"{session.project}, {counted(session.prompts, 'prompt')}, "
        f"{counted(len(session.files), 'file')} edited]"
    )


def _hit_block(found: Found) -> Block:
    hit, body = found.hit, found.hit.snippet
    facts = [hit.kind, hit.actor, stamp(hit.ts), hit.project]
    facts += [f"session {hit.session}"] if hit.session else []
    if hit.kind != ev.KNOWLEDGE:
        facts += [f"event {hit.id}", *([hit.path] if hit.path else [])]
    elif entity := found.project.index.catalogue.entity(hit.id):
        facts[0] = f"knowledge ({entity.kind})"
        body = entity.text if len(entity.text) <= _LESSON else body
        if stale := standing.why_stale(found.project, entity):
            facts.append(f"stale: {stale}")
    return Block(f"[{', '.join(facts)}]", body)


def _event_block(event: Event, full: bool) -> Block:
    heading, body = event.kind, event.text
    if event.kind == ev.PROMPT:
        heading = f"prompt, {event.actor}, {stamp(event.ts)}"
    elif event.kind == ev.CALL:
        heading, body = f"call, {event.tool}", call_text(event, brief=not full)
    elif event.kind == ev.RESULT and event.failed:
        heading = "result, failed"
    elif event.kind == ev.NOTE:
        heading = f"note, not typed by a person, {event.about}"
    elif event.kind == ev.EDIT:
        added, removed = diffs.line_counts(event.text)
        name = f"{event.old_path} -> {event.path}" if event.old_path else event.path
        heading = f"edit, {name}, {event.change}, +{added} -{removed}"
    said = event.kind in (ev.PROMPT, ev.ANSWER, ev.REASONING)
    if not (full or said) and len(body) > _TOOL_TEXT:
        left_out = counted(len(body) - _TOOL_TEXT, "more character")
        body = f"{body[:_TOOL_TEXT]}\n[… {left_out} with full=true]"
    return Block(f"[{heading}]", body, event.id)
