"""Drawing insights from one session with no language model. Few and true beats many."""

from collections import deque
from collections.abc import Iterable
from typing import Final

from msgspec import Struct

from backstory.learning import evidence_words as words
from backstory.learning import extraction_prose as prose
from backstory.learning.evidence_tools import ToolEvidence
from backstory.model import events as ev
from backstory.model.events import Event

VERSION: Final[int] = 2
"""Raise it when the rules change: every session is then read again."""

MAX_FILES = 3
# Bounds on how far back a statement is compared, which keep a long session linear.
_OPEN_DRAFTS = 40
_RECENT_EDITS = 60
_RECENT_REMARKS = 20


class Draft(Struct):
    kind: str
    text: str
    event: Event
    """Its id keys the insight. No event anchors two drafts."""
    files: list[str]


class _Held(Struct):
    draft: Draft
    terms: frozenset[str]
    turn: int
    stands: bool = True


def insights_in(events: Iterable[Event]) -> list[Draft]:
    """What one session's events, in order, teach and do not later take back."""
    session = _Session()
    for event in events:
        session.read(event)
    session.close_turn()
    return [held.draft for held in session.held if held.stands]


class _Session:
    def __init__(self) -> None:
        self.held: list[_Held] = []
        self.anchors: set[str] = set()
        self.turn = 0
        self.last_answer: Event | None = None
        self.remarks: deque[Event] = deque(maxlen=_RECENT_REMARKS)
        self.last_run_failed = False
        self.edits: deque[tuple[int, str, str]] = deque(maxlen=_RECENT_EDITS)
        self.tools = ToolEvidence()

    def read(self, event: Event) -> None:
        if event.kind == ev.PROMPT:
            self._prompted(event)
        elif event.kind == ev.ANSWER:
            self._carry_on()
            self._take_back(event)
            self.tools.said(event.text)
            self.last_answer = event
        elif event.kind == ev.CALL:
            self._carry_on()
            self.tools.called(event)
        elif event.kind == ev.RESULT:
            self.last_run_failed = event.failed
            if proof := self.tools.returned(event):
                self._hold(*proof)
        elif event.kind == ev.EDIT and _is_inside(event.path):
            self.edits.append((self.turn, event.path, event.text[:2000]))
            self.tools.edited(event)

    def _carry_on(self) -> None:
        """The work goes on, so the last answer was only a remark on the way."""
        if self.last_answer:
            self.remarks.append(self.last_answer)
        self.last_answer = None

    def close_turn(self) -> None:
        closing = self.last_answer
        if closing and not prose.breaks_off(closing.text):
            if not self.last_run_failed and not words.doubts(closing.text):
                self._hold_remark(closing)
            if finding := words.in_answer(closing.text):
                self._hold(finding, closing)
        self.last_answer, self.last_run_failed = None, False
        self.remarks.clear()

    def _hold_remark(self, closing: Event) -> None:
        """Only a turn's last diagnosis counts, and only if the closing answer bears it out."""
        for remark in reversed(self.remarks):
            if diagnosis := words.diagnosis_in(remark.text):
                if words.confirms(closing.text, diagnosis):
                    self._hold(diagnosis, remark)
                return
            if limit := words.limit_in(remark.text):
                self._hold(limit, remark)
                return
            if words.doubts(remark.text):
                return

    def _prompted(self, prompt: Event) -> None:
        self.close_turn()
        if words.objects(prompt.text):
            for held in self._open():
                if held.turn == self.turn and held.draft.event.kind == ev.ANSWER:
                    held.stands = False
        if thrown_out := words.dropped(prompt.text):
            for held in self._open():
                if held.draft.kind == words.DECISION and len(thrown_out & held.terms) >= 2:
                    held.stands = False
        self._take_back(prompt)
        self.turn += 1
        self.tools.prompted()
        if finding := words.in_prompt(prompt.text):
            self._hold(finding, prompt)

    def _open(self) -> list[_Held]:
        return [held for held in self.held[-_OPEN_DRAFTS:] if held.stands]

    def _take_back(self, message: Event) -> None:
        if not self.held or (about := words.retracted(message.text)) is None:
            return
        is_bare = len(about) < 4 and not words.moves_on(message.text)
        for held in self._open():
            is_typed = held.draft.event.kind == ev.PROMPT
            if is_typed and message.kind != ev.PROMPT:
                continue
            is_recent = self.turn - held.turn <= (0 if is_typed else 1)
            shared = len(about & held.terms)
            if shared >= 3 or (is_recent and (shared or is_bare)):
                held.stands = False

    def _hold(self, finding: words.Finding, anchor: Event, files: list[str] | None = None) -> None:
        if anchor.id in self.anchors:
            return
        self.anchors.add(anchor.id)
        terms = prose.terms(finding.text)
        for held in self._open():
            if len(terms & held.terms) * 2 < min(len(terms), len(held.terms)):
                continue
            if terms != held.terms and all(map(words.forbids, (finding.text, held.draft.text))):
                continue  # Two bans never contradict each other.
            # The later word on a subject wins, but an agent's echo never replaces a person's.
            if held.draft.event.kind == ev.PROMPT and anchor.kind != ev.PROMPT:
                return
            held.stands = False
        if files is None:
            files = self._files(finding.text, terms, anchor)
        draft = Draft(finding.kind, finding.text, anchor, files)
        self.held.append(_Held(draft, terms, self.turn))

    def _files(self, text: str, terms: frozenset[str], anchor: Event) -> list[str]:
        """The files that the text names, or else the recent edits that share its words."""
        # A name is often cut short in prose, and given in full elsewhere.
        mentioned = sorted(prose.paths_in(anchor.text), key=len, reverse=True)
        paths = [path for _, path, _ in reversed(self.edits)]
        paths += (path for path in mentioned if "/" in path and _is_inside(path))
        found = []
        for name in prose.paths_in(text):
            found += [path for path in paths if f"/{path}".endswith(f"/{name}")][:1]
        if not found:
            shared = {}
            for turn, path, hunks in self.edits:
                if self.turn - turn <= 1 and (count := _shared(terms, f"{path} {hunks}")):
                    shared[path] = count
            found = sorted(shared, key=lambda path: -shared[path])
        return list(dict.fromkeys(found))[:MAX_FILES]


def _shared(terms: frozenset[str], code: str) -> int:
    lowered = code.lower()
    return sum(term in lowered for term in terms if len(term) > 3)


def _is_inside(path: str) -> bool:
    return bool(path) and not path.startswith(("/", "~", "..")) and ":" not in path
