"""Recording another tool's copy of a session: only the turns that nothing fuller holds."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from backstory.agents import transcripts
from backstory.agents.registry import AGENTS
from backstory.config import redaction
from backstory.config.places import Owner, Places, absolute
from backstory.index import retellings
from backstory.model import events as ev
from backstory.model import layout, retelling
from backstory.model.errors import BadRecord
from backstory.model.events import Event
from backstory.model.redaction.sanitise import sanitise
from backstory.model.retelling import Asked, Retold
from backstory.services.capturing.reading import Reading, Rules, shorten_paths
from backstory.services.capturing.recording import Recorder


class CopyRecorder:
    def __init__(self, recorder: Recorder, rules: Rules) -> None:
        self.recorder, self.rules = recorder, rules
        self.project, self.catalogue = recorder.project, recorder.catalogue
        self.forgotten = recorder.forgotten
        self._redactor = redaction.redactor(rules.patterns)
        self.others: set[str] = set()
        """Sessions with new turns that stay on this machine."""

    def record(self, copy: Retold, keep_local: bool) -> None:
        """Other people's turns stay on this machine: only they can approve where those go."""
        if copy.session in self.forgotten.sessions:
            return
        turns = retelling.turns_in(copy.events)
        prompts = [e for e in copy.events if e.kind == ev.PROMPT]
        for prompt in prompts:
            self._redact(prompt)
        asked = [retelling.asked(prompt) for prompt in prompts]
        holders = retellings.holders(
            self.catalogue, copy.session, copy.via, asked, self.recorder.private
        )
        ids = [self.forgotten.latest(event.id) for event in copy.events]
        held = self.catalogue.holders(list(map(ev.key_of, ids)))
        places = self._places(copy)
        groups: dict[tuple[str, bool], list[Event]] = {}
        for number, (turn, holder) in enumerate(zip(turns, holders, strict=True)):
            first, session = prompts[number] if prompts else turn[0], copy.session
            id_ = self.forgotten.latest(first.id)
            if id_ in self.forgotten.events:
                continue
            if prompts and (known := held.get(ev.key_of(id_))):
                # The turn goes on where it began, unless only its id is there.
                session = known[2]
                if holder not in (None, session) or not self._tells(session, copy, asked[number]):
                    continue
            elif holder and holder != session:
                # Its id joins the session that holds it, to be forgotten with that.
                stub = Event(first.id, ev.COPY, first.ts, first.actor)
                groups.setdefault((holder, self._is_all_local(holder)), []).append(stub)
                continue
            elif prompts and any(map(asked[number].is_like, self._withheld)):
                continue
            if holder == copy.session or _is_elsewhere(turn, places, copy.cwd):
                continue
            local = keep_local or first.actor != self.project.actor
            for event in turn:
                if event.id not in self.forgotten.events and ev.key_of(event.id) not in held:
                    _place(event, places, copy.cwd)
                    self._redact(event)
                    groups.setdefault((session, local), []).append(event)
        for (session, local), events in groups.items():
            header = copy.header(self.project.id, self.project.store.writer)
            header.session = session
            self.recorder.record_copy(header, events, local)
            if any(event.kind != ev.COPY for event in events):
                self.recorder.sessions.add(session)
                self.others |= {session} if local else set()

    def _redact(self, event: Event) -> None:
        sanitise(event, self._redactor, self.rules.output_limit)

    def _tells(self, session: str, copy: Retold, turn: Asked) -> bool:
        query = "SELECT 1 FROM asked WHERE session = ? AND via = ? AND abs(time - ?) < 1"
        return bool(self.catalogue.one(query, session, copy.via, turn.time))

    def _is_all_local(self, session: str) -> bool:
        return all(map(layout.is_local, self.catalogue.paths(session)))

    def _places(self, copy: Retold) -> Places:
        """Someone else's checkout was where the copy says, or in a folder named as ours is."""
        places, name = Places(self.project.binding), f"/{self.project.root.name}/"
        recorded = [copy.cwd, *(event.path for event in copy.events)]
        paths = [f"{absolute(p)}/" for p in recorded if p.startswith("/") or p[1:2] == ":"]
        if any(places.folder(path[:-1] or "/")[0] is Owner.OURS for path in paths):
            return places
        tops = (path[: path.index(name) + len(name) - 1] for path in paths if name in path)
        return Places(self.project.binding, next(tops, copy.cwd and absolute(copy.cwd)))

    @cached_property
    def _withheld(self) -> list[Asked]:
        """The prompts of forgotten and private sessions, which a copy may tell under another id.

        We keep nothing of a forgotten one, so this asks the agent's own transcript.
        """
        found, places = [], Places(self.project.binding)
        rules = Rules("", self.rules.patterns, 1, take_all=True)
        wanted = self.forgotten.sessions | self.recorder.private
        for session in (s for s in wanted if not self.catalogue.paths(s)):
            for agent in AGENTS:
                with suppress(OSError, BadRecord):
                    for source in transcripts.of_session(
                        agent, session, "", os.environ, Path.home()
                    ):
                        if known := transcripts.identify(source):
                            batches = Reading(source, known[1], places, rules, True, None).batches()
                            events = (e for batch in batches for _, group in batch for e in group)
                            found += retelling.prompts_in(events)
        return found


def _located(path: str, places: Places, cwd: str) -> tuple[Owner, str]:
    base = absolute(cwd) if cwd else places.guest_root or min(places.roots, key=len)
    return places.file(absolute(path.replace("\\", "/"), base))


def _is_elsewhere(turn: list[Event], places: Places, cwd: str) -> bool:
    """Whether all its edits are in other repositories that are set up."""
    return {_located(e.path, places, cwd)[0] for e in turn if e.path} == {Owner.OTHER}


def _place(event: Event, places: Places, cwd: str) -> None:
    shorten_paths(event.args, places)
    if event.path:
        owner, event.path = _located(event.path, places, cwd)
        event.old_path = event.old_path and _located(event.old_path, places, cwd)[1]
        event.text = "" if owner is Owner.OTHER else event.text
