"""Listing and reading sessions."""

from collections.abc import Iterator
from zlib import crc32

from msgspec import Struct

from backstory.index.catalogue import Contributor, Entry, Filters
from backstory.index.index import Index
from backstory.model import diffs, history
from backstory.model import events as ev
from backstory.model.errors import BadUsage, IndexBehind, NotFound
from backstory.model.events import Event, Header
from backstory.model.paths import path_matcher
from backstory.model.sessions import Session
from backstory.services import upkeep
from backstory.services.project import Project

SHORT_ID = 8


class Transcript:
    """A session and its events, which are read a file at a time."""

    def __init__(self, project: Project, index: Index, session: Session) -> None:
        self.project, self.session = project, session
        self.children = index.catalogue.children(session.id)
        self.entries = sorted(index.catalogue.entries(session.id), key=_in_order)
        for entry in self.entries:
            if crc32(project.store.read_part(entry.path, 0, entry.length)) != entry.crc:
                raise IndexBehind(f"{entry.path} changed after it was indexed.")

    def lines(self) -> Iterator[tuple[Event, bytes]]:
        seen = set()
        for entry in self.entries:
            for event, line in history.events_in(self.project.store.read(entry.path)):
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


def recent(project: Project, filters: Filters, subagents: bool, limit: int) -> list[Session]:
    return upkeep.read(project, lambda index: index.catalogue.sessions(filters, subagents, limit))


def contributors(project: Project, prefix: str | None = None) -> list[Contributor]:
    def look(index: Index) -> list[Contributor]:
        if prefix is None:
            return index.catalogue.contributors()
        session = find(index, prefix)
        return [
            Contributor(work.actor, 1, work.prompts, work.thoughts, len(work.files), session.ended)
            for work in session.contributors
        ]

    return upkeep.read(project, look)


def transcript(project: Project, prefix: str) -> Transcript:
    return upkeep.read(project, lambda index: Transcript(project, index, find(index, prefix)))


def find(index: Index, prefix: str) -> Session:
    prefix = prefix.strip()
    ids = index.catalogue.ids_starting(prefix, 5) if prefix else []
    if len(ids) > 1 and ids[0] != prefix:
        raise BadUsage(
            f"Several sessions begin with {prefix!r}: {', '.join(ids)}.",
            hint="Give more of the id.",
        )
    if session := index.catalogue.session(ids[0]) if ids else None:
        return session
    raise NotFound(
        f"No session's id begins with {prefix[:80]!r}.", hint="`backstory sessions` lists them."
    )


def short_id(project: Project, session: str) -> str:
    """The shortest prefix that a person can type back. Codex ids begin with the time."""
    others = project.index.catalogue.neighbours(session)
    length = SHORT_ID
    while length < len(session) and any(other.startswith(session[:length]) for other in others):
        length += 1
    return session[:length]


def changes(project: Project, prefix: str, path: str | None = None) -> list[Change]:
    """A session's edits in order, including those that its subagents made."""
    wanted = path_matcher(path or ".")

    def look(index: Index) -> list[Transcript]:
        return [Transcript(project, index, s) for s in with_subagents(index, find(index, prefix))]

    found, prompts = [], []
    for current in upkeep.read(project, look):
        for event in current.events():
            if event.kind == ev.PROMPT:
                prompts.append(event)
            elif event.kind == ev.EDIT and wanted(event.path):
                prompt = next((p.text for p in reversed(prompts) if p.ts <= event.ts), None)
                found.append(
                    Change(current.session.id, event, *diffs.line_counts(event.text), prompt)
                )
    return sorted(found, key=lambda change: change.edit.ts)


def _in_order(entry: Entry) -> tuple[float, str]:
    return (entry.tally.started or ev.EPOCH).timestamp(), entry.path


def with_subagents(index: Index, session: Session) -> list[Session]:
    family = {session.id: session}
    waiting = [session]
    while waiting:
        for child in index.catalogue.children(waiting.pop().id):
            if child.relation == ev.SUBAGENT and child.id not in family:
                family[child.id] = child
                waiting.append(child)
    return list(family.values())
