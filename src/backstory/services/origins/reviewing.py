"""`review`: what a reviewer of a branch would want to know about how it was made.

It is made to be pasted on a forge, so it is built only from sessions that are shared.
"""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from msgspec import Struct, field

from backstory.attribution import turns
from backstory.attribution.checks import Check, checks_in
from backstory.attribution.code import Code, Commit
from backstory.attribution.excerpts import excerpt
from backstory.attribution.lines import spans
from backstory.index.index import Index
from backstory.learning.evidence_words import rejects
from backstory.model import events as ev
from backstory.model.errors import BadUsage, NotFound
from backstory.model.events import Event, Header
from backstory.model.redaction.sanitise import capped
from backstory.model.sessions import Session
from backstory.model.steering import is_content_free
from backstory.model.usage import calls
from backstory.services import upkeep
from backstory.services.origins.blaming import Origin
from backstory.services.origins.change_sets import ChangedFile, changed_files
from backstory.services.origins.evidence import History
from backstory.services.project import Project
from backstory.services.usage.pricing import Prices

Places = dict[str, list[tuple[int, int]]]

_TRUNKS = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
_PROMPT, _ANSWER = 900, 400


class Step(Struct):
    """A prompt, and what it left in the change."""

    session: str
    actor: str
    agent: str
    ts: datetime
    prompt: str | None
    places: Places
    """A file with no lines had some removed."""
    was_replaced: bool = False
    is_correction: bool = False
    answer: str | None = None
    taken_over_from: str | None = None
    """After a handoff: whose prompt this is."""


class Review(Struct):
    base: str
    head: str
    commits: int
    files: int
    lines: int = 0
    traced: int = 0
    steps: list[Step] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    last_edit: datetime | None = None
    unknown: Places = field(default_factory=dict)
    cost_usd: float | None = None
    """Of the whole sessions, up to the last commit. None if no call has a known price."""
    cost_is_partial: bool = False


def review(project: Project, top: Path, revisions: str | None) -> tuple[Review, int]:
    """Also returns how many sessions were left out, which the review itself does not show."""
    code = Code(top)
    base, head, commits = _range(code, revisions)

    def look(index: Index) -> tuple[Review, int]:
        history = History(project, index)
        files = list(changed_files(history, code, base, head))
        found = Review(base.id, head.id, commits, len(files))
        return found, _Reviewer(history, found, base, head).read(files)

    return upkeep.read(project, look)


def _range(code: Code, revisions: str | None) -> tuple[Commit, Commit, int]:
    """As a forge shows it: from where the two sides parted."""
    first, _, last = (revisions or "").replace("...", "..").partition("..")
    first = first or next(filter(code.commit, _TRUNKS), "")
    if not first:
        raise NotFound("There is no main branch to compare with.", "Name one: `review BASE..HEAD`.")
    ends = code.known_commit(first), code.known_commit(last or "HEAD")
    if not (base := code.run("merge-base", *ends).text):
        raise NotFound(
            f"{first} and {last or 'HEAD'} have no commit in common here.",
            hint="A shallow clone needs `git fetch --unshallow`.",
        )
    if base == ends[1]:
        raise BadUsage(
            f"{last or 'HEAD'} has no commits that {first} lacks.",
            hint="Commit your work, or name a range, such as `backstory review HEAD~3`.",
        )
    count = int(code.run("rev-list", "--count", f"{base}..{ends[1]}").text)
    return code.log("-1", base)[0], code.log("-1", ends[1])[0], count


class _Reviewer:
    def __init__(self, history: History, review: Review, base: Commit, head: Commit) -> None:
        self.history, self.review, self.base, self.head = history, review, base, head
        self.prices = Prices()
        self.withheld: set[str] = set()
        self.lines: dict[str, dict[str, list[int]]] = {}
        """By edit, then by file."""
        self.origins: dict[str, Origin] = {}
        self.texts: dict[str, list[str]] = {}
        self.turns: dict[str, dict[str, list[Event]]] = {}
        """By session, then by first event."""

    def read(self, files: list[ChangedFile]) -> int:
        for file in files:
            self._add(file)
        review, history = self.review, self.history
        paths = {path for file in files for path in (file.change.path, file.change.old_path)}
        worked: list[Event] = []
        for id_ in {origin.session or "" for origin in self.origins.values()}:
            if session := history.session(id_):
                # Later work in a session that goes on is not part of this change.
                events = history.events_with_subagents(session)
                events = [e for e in events if self._is_in_time(e)]
                steps = list(self._steps(session, events, paths))
                review.steps += steps
                worked += [event for event in events if steps and event.ts >= steps[0].ts]
                self._charge(session, events)
        review.steps.sort(key=lambda step: step.ts)
        review.checks = checks_in(sorted(worked, key=lambda event: event.ts))
        review.last_edit = max(filter(None, (o.ts for o in self.origins.values())), default=None)
        return len(self.withheld)

    def _add(self, file: ChangedFile) -> None:
        path, unknown = file.change.path, []
        self.texts[path] = file.trace.texts if file.trace else []
        for line in file.lines:
            if self._may_show(line):
                self._lines_of(line).setdefault(path, []).append(line.line)
            else:
                unknown.append(line.line)
        for origin in filter(self._may_show, file.removers):
            self._lines_of(origin).setdefault(path, [])
        if unknown:
            self.review.unknown[path] = spans(unknown, self.texts[path])
        self.review.lines += len(file.lines)
        self.review.traced += len(file.lines) - len(unknown)

    def _lines_of(self, origin: Origin) -> dict[str, list[int]]:
        self.origins[origin.edit_id or ""] = origin
        return self.lines.setdefault(origin.edit_id or "", {})

    def _may_show(self, origin: Origin) -> bool:
        if origin.edit_id in self.origins or not origin.session:
            return bool(origin.session)
        if all(
            map(self.history.catalogue.is_shared, filter(None, (origin.session, origin.subagent)))
        ):
            return True
        self.withheld.add(origin.session)
        return False

    def _is_in_time(self, event: Event) -> bool:
        return event.ts.timestamp() <= self.head.committed + 1 or event.id in self.origins

    def _steps(self, session: Session, events: list[Event], paths: set[str]) -> Iterator[Step]:
        """Those that left lines, those whose lines were replaced, and corrections to either."""
        times = (
            o.ts.timestamp() for o in self.origins.values() if o.ts and o.session == session.id
        )
        since = min(self.base.committed, *times)
        worked = stopped = False
        lead_in: Step | None = None
        for turn in turns.turns_in(events):
            first, places = turn[0], self._left_by(turn)
            prompt = capped(first.text, _PROMPT) if first.kind == ev.PROMPT else None
            step = Step(session.id, first.actor, session.agent, first.ts, prompt, places)
            if first.about == ev.HANDOFF:
                self._inherit(step, first)
            edits = (e for e in turn if e.kind == ev.EDIT and e.ts.timestamp() >= since)
            works = bool(places) or any(edit.path in paths for edit in edits)
            refuses = first.about == "rejection"
            step.was_replaced = works and not places
            step.is_correction = bool(prompt) and (
                (refuses and works) or (worked and (refuses or stopped or rejects(first.text)))
            )
            # "Implement it" means nothing without the prompt before it.
            is_vague = is_content_free(first.text)
            if works or step.is_correction:
                yield from [lead_in] if lead_in and is_vague else ()
                step.answer = self._answer(session, first) if places else None
                yield step
                lead_in = None
            elif prompt and not is_vague:
                lead_in = step
            worked, stopped = works, any(event.about == "interruption" for event in turn[-3:])

    def _inherit(self, step: Step, handoff: Event) -> None:
        asked = self.history.prompt_behind(self.history.record(handoff.id))
        if asked and self.history.catalogue.is_shared(asked.place.session):
            step.prompt, step.taken_over_from = capped(asked.event.text, _PROMPT), asked.event.actor

    def _answer(self, session: Session, prompt: Event) -> str | None:
        """It may have come after the commit."""
        if session.id not in self.turns:
            whole = turns.turns_in(self.history.events(session.id))
            self.turns[session.id] = {turn[0].id: turn for turn in whole}
        answer = turns.closing_answer(self.turns[session.id].get(prompt.id, []))
        return excerpt(answer.text, set(), _ANSWER) if answer else None

    def _left_by(self, turn: list[Event]) -> Places:
        numbers: dict[str, list[int]] = {}
        for event in turn:
            for path, lines in self.lines.get(event.id, {}).items():
                numbers.setdefault(path, []).extend(lines)
        return {path: spans(sorted(numbers[path]), self.texts[path]) for path in sorted(numbers)}

    def _charge(self, session: Session, events: list[Event]) -> None:
        """Counted and priced as `usage` does."""
        header = Header(ev.FORMAT, session.project, session.id, session.agent, "")
        review, made = self.review, calls.counted(calls.in_events(header, events))
        costs = [
            rates.cost(call.tokens, min(call.long_cache, call.tokens.cache_write))
            for call in made
            if call.tokens and (rates := self.prices.for_call(call))
        ]
        review.cost_is_partial |= not made or len(costs) < len(made)
        if costs:
            review.cost_usd = (review.cost_usd or 0) + sum(costs)
