"""Listing and reading sessions."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from zlib import crc32

from msgspec import Struct

from backstory.index import retellings
from backstory.index.catalogue import Contributor, Entry, Filters
from backstory.index.index import Index
from backstory.model import diffs, history, retelling
from backstory.model import events as ev
from backstory.model.errors import BadUsage, IndexBehind, NotFound
from backstory.model.events import Event, Header
from backstory.model.paths import path_matcher
from backstory.model.sessions import Session
from backstory.model.turns import Turn, threaded, turns_of
from backstory.services import upkeep
from backstory.services.project import Project, all_projects

SHORT_ID = 8


class Transcript:
    """A session and its events, which are read a file at a time."""

    def __init__(
        self, project: Project, index: Index, session: Session, checked: bool = True
    ) -> None:
        self.project, self.session = project, session
        self.children = index.catalogue.children(session.id)
        self.entries = sorted(index.catalogue.entries(session.id), key=in_order)
        for entry in self.entries if checked else ():
            self._checked(entry)

    def _checked(self, entry: Entry) -> bytes:
        data = self.project.store.read(entry.path)
        if crc32(memoryview(data)[: entry.length]) != entry.crc:
            raise IndexBehind(f"{entry.path} changed after it was indexed.")
        return data

    def _data(self, entry: Entry) -> bytes:
        return self.project.store.read(entry.path)

    def lines(self) -> Iterator[tuple[Event, bytes]]:
        lines: Iterable[tuple[Event, bytes]]
        lines = (pair for entry in self.entries for pair in _told(entry, self._data(entry)))
        if any(entry.header and entry.header.via and entry.tally.started for entry in self.entries):
            # A copy fills gaps in other files, and its own files need not be in order.
            lines = sorted(lines, key=lambda pair: pair[0].ts)
        seen = set()
        for event, line in lines:
            if event.id not in seen:
                seen.add(event.id)
                yield event, line

    def events(self) -> Iterator[Event]:
        return (event for event, _ in self.lines())

    def jsonl(self) -> Iterator[bytes]:
        header: Header | None = self.entries[0].header
        if header:
            yield history.header_line(header)
        yield from (line for _, line in self.lines())


class Change(Struct):
    """An edit, with the prompt that came before it."""

    session: str
    edit: Event
    added: int
    removed: int
    prompt: str | None


def recent(
    scope: Sequence[Project], filters: Filters, subagents: bool, limit: int
) -> list[Session]:
    def look(index: Index) -> list[Session]:
        return index.catalogue.sessions(filters, subagents, limit)

    # Two checkouts of one project can both hold a session; the fuller copy stands.
    found = [session for project in scope for session in upkeep.read(project, look)]
    distinct = {(s.project, s.id): s for s in sorted(found, key=lambda session: session.ended)}
    return sorted(distinct.values(), key=lambda s: (s.started, s.id), reverse=True)[: limit or None]


def contributors(
    scope: Sequence[Project], prefix: str | None = None, whole_thread: bool = False
) -> list[Contributor]:
    if prefix is not None:
        project, named = locate(scope, prefix)
        thread = upkeep.read(project, lambda i: _thread(i, named)) if whole_thread else [named]
        parts = _contributors_to(thread)
    elif len({project.id for project in scope}) < len(scope):
        parts = _contributors_to(recent(scope, Filters(), True, 0))
    else:
        parts = [c for p in scope for c in upkeep.read(p, lambda i: i.catalogue.contributors())]
    people: dict[str, Contributor] = {}
    for part in parts:
        if (person := people.setdefault(part.actor, part)) is not part:
            person.sessions += part.sessions
            person.prompts += part.prompts
            person.thoughts += part.thoughts
            person.files += part.files
            person.last_active = max(person.last_active, part.last_active)
    return sorted(people.values(), key=lambda person: (-person.prompts, person.actor))


def _contributors_to(found: Sequence[Session]) -> list[Contributor]:
    """One for each person in each session. A file counts only the first time."""
    parts, edited = [], set[tuple[str, str, str]]()
    ids = {session.id for session in found}
    for session in found:
        for work in session.contributors:
            before = len(edited)
            edited.update((work.actor, session.project, path) for path in work.files)
            counts = work.prompts, work.thoughts, len(edited) - before
            own = int(session.relation != ev.SUBAGENT or session.parent not in ids)
            parts.append(Contributor(work.actor, own, *counts, session.ended))
    return parts


def transcript(scope: Sequence[Project], prefix: str) -> Transcript:
    project, session = locate(scope, prefix)
    return upkeep.read(project, lambda index: Transcript(project, index, find(index, session.id)))


def locate(scope: Sequence[Project], prefix: str) -> tuple[Project, Session]:
    found = []
    for project in scope:
        with suppress(NotFound):
            found.append((project, upkeep.read(project, lambda index: find(index, prefix))))
    found = [pair for pair in found if pair[1].id == prefix] or found
    if not found:
        raise _no_such(prefix)
    if len(ids := sorted({session.id for _, session in found})) > 1:
        raise _several(prefix, ids)
    return max(found, key=lambda pair: pair[1].ended)


def _no_such(prefix: str) -> NotFound:
    return NotFound(
        f"No session's id begins with {prefix[:80]!r}.",
        hint="`backstory sessions` lists them. For another repository's, add --team.",
    )


def _several(prefix: str, ids: list[str]) -> BadUsage:
    return BadUsage(
        f"Several sessions begin with {prefix!r}: {', '.join(ids)}.", "Give more of the id."
    )


def find(index: Index, prefix: str) -> Session:
    prefix = prefix.strip()
    ids = index.catalogue.ids_starting(prefix, 5) if prefix else []
    if len(ids) > 1 and ids[0] != prefix:
        raise _several(prefix, ids)
    if session := index.catalogue.session(ids[0]) if ids else None:
        return session
    raise _no_such(prefix)


def short_id(scope: Sequence[Project], session: str) -> str:
    """The shortest prefix that a person can type back. Codex ids begin with the time."""
    others = [other for project in scope for other in project.index.catalogue.neighbours(session)]
    length = SHORT_ID
    while length < len(session) and any(other.startswith(session[:length]) for other in others):
        length += 1
    return session[:length]


def changes(scope: Sequence[Project], prefix: str, path: str | None = None) -> list[Change]:
    """A session's edits in order, including those that its subagents made."""
    return changes_in(turns(scope, prefix), path)


def changes_in(every: Sequence[Turn], path: str | None) -> list[Change]:
    wanted = path_matcher(path or ".")
    found = [
        Change(worker.session.id, edit, *diffs.line_counts(edit.text), turn.prompt)
        for turn in every
        if not turn.depth
        for worker in turn.with_helpers()
        for edit in worker.steps
        if edit.kind == ev.EDIT and wanted(edit.path)
    ]
    return sorted(found, key=lambda change: change.edit.ts)


def turns(scope: Sequence[Project], prefix: str, whole_thread: bool = False) -> list[Turn]:
    """With its subagents'. `whole_thread` adds the sessions that it continues, and its sequels."""
    project, session = locate(scope, prefix)

    def look(index: Index) -> list[Transcript]:
        found = find(index, session.id)
        family = _thread(index, found) if whole_thread else with_subagents(index, found)
        return [Transcript(project, index, member) for member in family]

    return threaded([turns_of(t.session, t.events()) for t in upkeep.read(project, look)])


def lines_in(project: Project, entry: Entry) -> Iterator[tuple[Event, bytes]]:
    """A file's events, less the turns that a fuller telling holds."""
    return _told(entry, project.store.read(entry.path))


def _told(entry: Entry, data: bytes) -> Iterator[tuple[Event, bytes]]:
    for pair in history.events_in(data):
        if entry.left_out is None or not retelling.is_left_out(pair[0], entry.left_out):
            yield pair


def in_order(entry: Entry) -> tuple[float, str]:
    return entry.tally.started.timestamp() if entry.tally.started else math.inf, entry.path


def with_subagents(index: Index, session: Session) -> list[Session]:
    return _descendants(index, session, only=ev.SUBAGENT)


def _thread(index: Index, session: Session) -> list[Session]:
    seen = {session.id}  # Headers come from teammates, and could name each other as parents.
    while (parent := index.catalogue.session(session.parent or "")) and parent.id not in seen:
        seen.add(parent.id)
        session = parent
    return _descendants(index, session)


def _descendants(index: Index, session: Session, only: str | None = None) -> list[Session]:
    family = {session.id: session}
    waiting = [session]
    while waiting:
        for child in index.catalogue.children(waiting.pop().id):
            if only in (None, child.relation) and child.id not in family:
                family[child.id] = child
                waiting.append(child)
    return list(family.values())


def other_holders(project: Project, session: str) -> list[Project]:
    """A session that edited files in several repositories has a part in each."""
    others = (other for other in all_projects() if other.store.writer != project.store.writer)
    return [
        other
        for other in others
        if upkeep.read(other, lambda index: index.catalogue.session(session))
    ]


def retold_elsewhere(project: Project, index: Index, ids: list[str]) -> dict[str, list[str]]:
    """The events of these sessions' turns in copies that go by another id, under that id."""
    found: dict[str, list[str]] = {}
    for (session, via), times in retellings.repeating(index.catalogue, ids).items():
        for entry in index.catalogue.entries(session):
            if entry.header and entry.header.via == via:
                events = (event for event, _ in history.events_in(project.store.read(entry.path)))
                found.setdefault(session, []).extend(
                    e.id for e in events if e.kind != ev.COPY and retelling.is_left_out(e, times)
                )
    return found


def disputed_events(project: Project, index: Index, session: Session) -> dict[str, list[str]]:
    """Events in this session's transcript that another holds, and that may well be this one's.

    When an unmarked copy and its original have both gone on, nothing says which is which.
    Another tool's copy of its turns counts too.
    """
    shared: dict[str, list[str]] = {}
    for event in Transcript(project, index, session).events():
        if event.kind == ev.COPY:
            shared.setdefault(event.about, []).extend(ev.strings_in(event.args))

    def went_on(holder: str) -> bool:
        other, ids = index.catalogue.session(holder), set(shared[holder])
        events = Transcript(project, index, other).events() if other else ()
        return any(event.kind == ev.PROMPT and event.id not in ids for event in events)

    retold = retold_elsewhere(project, index, [session.id])
    return retold | {holder: ids for holder, ids in shared.items() if went_on(holder)}
