"""What one prompt's lines have behind them: what was asked, thought, tried and said."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict

from backstory.attribution import turns
from backstory.attribution.checks import results_of_checks
from backstory.attribution.code import Commit
from backstory.attribution.excerpts import excerpt, terms_of
from backstory.attribution.lines import spans
from backstory.attribution.neighbours import Nearby, Place
from backstory.index import mentions, provenance
from backstory.learning.insights import files_of
from backstory.model import events as ev
from backstory.model.events import Event
from backstory.model.knowledge.graph import Entity
from backstory.model.redaction.sanitise import capped
from backstory.model.sessions import one_line
from backstory.model.steering import is_content_free
from backstory.services.knowledge import standing
from backstory.services.origins.blaming import Confidence, Line, Match, Origin, origin_of
from backstory.services.origins.evidence import History, Record
from backstory.services.origins.sifting import evidence_in
from backstory.services.origins.tracing import Trace

_PROMPT, _SAID = 1200, 480
_MOST_LINES, _FEW_LINES = 6, 10
_SHARED = 3
"""How many of the words that a lesson shares with the code count for it."""


class Other(Origin):
    """Another edit in the same place."""

    removed: list[str]
    added: list[str]
    is_here: bool
    """Whether this version of the file shows it."""
    failed: str | None = None
    """A check that failed while it was the latest edit, and the agent's remark on that."""
    remark: str | None = None


class Lesson(Struct):
    id: str
    kind: str
    text: str
    actor: str
    stale: str | None


class GitCommit(Struct):
    id: str
    author: str
    subject: str
    ts: datetime


class Story(Origin):
    """For lines of unknown origin, only git and the edits before can say anything."""

    places: dict[str, list[tuple[int, int]]]
    """First and last lines, by file. Empty for a file from which lines were only removed."""
    code: list[tuple[int, str]] = field(default_factory=list)
    """The first few."""
    commit: GitCommit | None = None
    confidence: Confidence | None = None
    match: Match | None = None
    context: str | None = None
    """The session's title, or for a prompt such as "implement it", the one before."""
    reasoning: str | None = None
    answer: str | None = None
    tried: list[Other] = field(default_factory=list)
    later: list[Other] = field(default_factory=list)
    knowledge: list[Lesson] = field(default_factory=list)


class Teller:
    def __init__(self, history: History, is_muted: Callable[[str, str], bool]) -> None:
        self.history, self.is_muted = history, is_muted
        self._told: set[str] = set()

    def may_tell(self, origin: Origin) -> bool:
        prompt = self.history.record(origin.prompt_id) if origin.prompt_id else None
        if prompt and self.is_muted(prompt.place.session, prompt.event.actor):
            return False
        return bool(origin.session and not self.is_muted(origin.session, origin.actor or ""))

    def of_lines(self, files: dict[Trace, list[Line]]) -> Story:
        """It follows the edit that made most of them."""
        trace, lines = max(files.items(), key=lambda file: len(file[1]))
        [(edit_id, _)] = Counter(line.edit_id for line in lines).most_common(1)
        line = next(line for line in lines if line.edit_id == edit_id)
        is_known = self.may_tell(line)
        places = {
            each.path: spans((x.line for x in its), each.texts) for each, its in files.items()
        }
        story = Story({trace.path: []} | places, **(_fields(line) if is_known else {}))
        story.code = [(each.line, each.text[:400]) for each in lines[:_MOST_LINES]]
        story.commit = _commit(trace.commits.get(line.line - 1))
        place = Place(
            trace.file, [each.line - 1 for each in lines], partial(evidence_in, self.history)
        )
        terms = terms_of("\n".join([trace.path, *place.texts[:200]]))
        maker = trace.claims[line.line - 1].evidence if is_known else None
        until = trace.commits[line.line - 1].committed + 1 if story.commit else float("inf")
        earlier = place.earlier([each for each in trace.sketches if each.time <= until], maker)
        # Much is near a large block, and little of it explains the whole.
        most = 3 if len(lines) <= _FEW_LINES else 1
        story.tried = self._others(earlier, most)
        for other in story.tried:
            other.failed, other.remark = self._fate(self.history.record(other.edit_id or ""))
        if maker:
            story.confidence, story.match = line.confidence, line.match
            self._add_words(story, terms)
            story.later = self._others(place.later(trace.sketches, maker), most, but=line.prompt_id)
        story.knowledge = self._lessons(story, trace.path, terms, most)
        return story

    def of_removal(self, path: str, origin: Origin) -> Story:
        story = Story({path: []}, **_fields(origin))
        self._add_words(story, terms_of(path))
        return story

    def _add_words(self, story: Story, terms: set[str]) -> None:
        history, holder = self.history, story.subagent or story.session or ""
        if story.prompt_id:
            story.prompt = capped(history.record(story.prompt_id).event.text, _PROMPT)
        story.context = self._context(story)
        before, after = history.around(holder, story.edit_id or "")
        # What it said on the way stands in for reasoning, which many agents keep hidden.
        thoughts = [event for event in before if event.kind in (ev.REASONING, ev.ANSWER)][-6:]
        if thought := max(reversed(thoughts), key=lambda e: _bearing(e, terms), default=None):
            story.reasoning = excerpt(thought.text, terms, _SAID)
        if answer := turns.closing_answer(after):
            story.answer = excerpt(answer.text, terms, _SAID)

    def _context(self, story: Story) -> str | None:
        session = self.history.session(story.session or "")
        if session and session.relation == ev.HANDOFF and story.prompt_id:
            prompt, place = self.history.record(story.prompt_id)
            if place.session != session.id:
                return f"{prompt.actor} asked this in an earlier session, which was handed off."
        if not session:
            return None
        earlier = partial(self.history.prompts_before, session.id, story.prompt_id or "")
        muted = {w.actor for w in session.contributors if self.is_muted(session.id, w.actor)}
        if not next(earlier(), None) or (muted and any(e.actor in muted for e in earlier())):
            return None
        if is_content_free(story.prompt or ""):
            said = (one_line(e.text, _SAID) for e in earlier() if not is_content_free(e.text))
            return next(said, session.title)
        is_told = any(one_line(other.prompt or "") == session.title for other in story.tried)
        return None if is_told else session.title

    def _others(self, nearby: Iterable[Nearby], most: int, but: str | None = "") -> list[Other]:
        """Of these, which come latest first: a few, and one for each prompt."""
        found: dict[str | None, Other] = {}
        for each in nearby:
            record = self.history.records([each.evidence.key])[each.evidence.key]
            origin = origin_of(self.history, record)
            if origin.prompt_id not in (but, *found) and self.may_tell(origin):
                sides = _shown(each.removed), _shown(each.added)
                found[origin.prompt_id] = Other(*sides, each.is_here, **_fields(origin))
            if len(found) == most:
                break
        return list(reversed(found.values()))

    def _fate(self, record: Record) -> tuple[str | None, str | None]:
        edit = record.event
        _, after = self.history.around(record.place.session, edit.id)
        command, result = next(iter(results_of_checks(after)), ("", None))
        if not (result and result.failed):
            return None, None
        at = after.index(result)
        if any(event.kind == ev.EDIT and event.path == edit.path for event in after[:at]):
            return None, None
        said = (event for event in after[at : at + 4] if event.kind in (ev.ANSWER, ev.REASONING))
        return one_line(command, 160), next((one_line(event.text, 240) for event in said), None)

    def _lessons(self, story: Story, path: str, terms: set[str], most: int) -> list[Lesson]:
        """Those that share words with the code, and come from its session or name its file."""
        said = " ".join(f"{story.prompt} {story.reasoning} {story.answer}".split())
        scored: list[tuple[int, int, str, Entity]] = []
        for ties, updated, id_, entity in self._tied(story.session, path):
            if sum(it > (ties + _SHARED, updated, id_) for it in scored) >= most:
                break  # None of the rest can do better.
            is_muted = any(self.is_muted(source, entity.actor) for source in entity.sources or [""])
            score = ties + min(len(terms & terms_of(entity.text)), _SHARED)
            is_told = id_ in self._told or entity.text in said
            if score > 2 and not (entity.is_retired or is_muted or is_told):
                scored = sorted([*scored, (score, updated, id_, entity)], reverse=True)[:most]
        best = [entity for *_, entity in scored]
        self._told.update(entity.id for entity in best)
        project = self.history.project
        return [Lesson(e.id, e.kind, e.text, e.actor, standing.why_stale(project, e)) for e in best]

    def _tied(self, session: str | None, path: str) -> Iterator[tuple[int, int, str, Entity]]:
        """Those with both ties first, and then the latest. Each is read only if it is reached."""
        catalogue = self.history.catalogue
        own = catalogue.entities(provenance.knowledge_from(catalogue, session or ""))

        def names_it(entity: Entity) -> bool:
            return path in entity.text or path in files_of(entity)

        keys = (key for key in mentions.latest_first(catalogue, path) if key not in own)
        others = (entity for key in keys for entity in catalogue.entities([key]).values())
        return heapq.merge(
            sorted(((1 + names_it(e), e.updated, e.id, e) for e in own.values()), reverse=True),
            ((1, e.updated, e.id, e) for e in filter(names_it, others)),
            reverse=True,
        )


def _shown(texts: list[str]) -> list[str]:
    return [text[:400] for text in texts if text.strip()][:_MOST_LINES]


def _fields(origin: Origin) -> dict[str, Any]:
    return {
        name: value for name, value in asdict(origin).items() if name in Origin.__struct_fields__
    }


def _commit(commit: Commit | None) -> GitCommit | None:
    if commit is None:
        return None
    return GitCommit(commit.id, commit.author, commit.subject, commit.moment)


def _bearing(event: Event, terms: set[str]) -> tuple[int, bool]:
    return min(len(terms & terms_of(event.text[:4000])), 3), event.kind == ev.REASONING
