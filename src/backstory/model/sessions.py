"""What is known about a session without reading it again."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec import Struct, field

from backstory.model import events as ev
from backstory.model.events import Event, Header, Tokens

TITLE_LENGTH = 100
# A title that the agent or the person gave beats the first prompt, which beats machine text.
_TITLE_RANK = {ev.TITLE: 3, ev.PROMPT: 2, ev.NOTE: 1}


class Work(Struct):
    """One actor's share of a session."""

    counts: dict[str, int] = field(default_factory=dict)
    files: set[str] = field(default_factory=set)


class Tally(Struct):
    """Running totals for one history file."""

    started: datetime | None = None
    ended: datetime | None = None
    title: str = ""
    title_rank: int = 0
    branch: str = ""
    work: dict[str, Work] = field(default_factory=dict)
    responses: dict[str, Tokens] = field(default_factory=dict)

    def add(self, events: Sequence[Event]) -> None:
        if not events:
            return
        times = [event.ts for event in events] + [t for t in (self.started, self.ended) if t]
        self.started, self.ended = min(times), max(times)
        self.branch = events[-1].branch or self.branch
        for event in events:
            kind = event.kind
            work = self.work.get(event.actor) or self.work.setdefault(event.actor, Work())
            work.counts[kind] = work.counts.get(kind, 0) + 1
            if event.tokens is not None:
                _keep_largest(self.responses, event.response or event.id, event.tokens)
            elif kind == ev.EDIT:
                work.files.add(event.path)
            elif kind in _TITLE_RANK and (kind == ev.TITLE or _TITLE_RANK[kind] > self.title_rank):
                self.title, self.title_rank = one_line(event.text), _TITLE_RANK[kind]


class Contribution(Struct):
    actor: str
    prompts: int
    thoughts: int
    files: list[str]


class Session(Struct):
    """A session's own figures, without its subagents'."""

    id: str
    agent: str
    actor: str
    project: str
    parent: str | None
    relation: str | None
    started: datetime
    ended: datetime
    title: str
    branch: str | None
    prompts: int
    answers: int
    tool_calls: int
    edits: int
    files: list[str]
    model_calls: int
    tokens: Tokens | None
    contributors: list[Contribution]

    @property
    def label(self) -> str:
        return f"({self.relation}) {self.title}" if self.relation else self.title


def summarise(files: Iterable[tuple[Header, Tally]]) -> Session | None:
    """Combine a session's files. None if they hold no event of their own."""
    parts = sorted(
        ((header, tally) for header, tally in files if tally.started),
        key=lambda part: (part[1].started, part[0].writer),
    )
    if not parts:
        return None
    tallies = [tally for _, tally in parts]
    by_actor: dict[str, Work] = {}
    responses: dict[str, Tokens] = {}
    for tally in tallies:
        for actor, work in tally.work.items():
            whole = by_actor.setdefault(actor, Work())
            whole.files |= work.files
            for kind, number in work.counts.items():
                whole.counts[kind] = whole.counts.get(kind, 0) + number
        for response, tokens in tally.responses.items():
            _keep_largest(responses, response, tokens)

    def count(kind: str) -> int:
        return sum(work.counts.get(kind, 0) for work in by_actor.values())

    header = min((header for header, _ in parts), key=lambda h: (bool(h.via), not h.parent))
    renamed = [tally for tally in tallies if tally.title_rank == _TITLE_RANK[ev.TITLE]]
    usage_unknown = not responses and bool(count(ev.ANSWER) or count(ev.CALL))
    return Session(
        id=header.session,
        agent=header.agent,
        actor=next(iter(by_actor)),
        project=header.project,
        parent=header.parent,
        relation=header.relation,
        started=tallies[0].started or ev.EPOCH,
        ended=max(tally.ended or ev.EPOCH for tally in tallies),
        title=(renamed[-1] if renamed else max(tallies, key=lambda t: t.title_rank)).title,
        branch=tallies[-1].branch or None,
        prompts=count(ev.PROMPT),
        answers=count(ev.ANSWER),
        tool_calls=count(ev.CALL),
        edits=count(ev.EDIT),
        files=sorted({path for work in by_actor.values() for path in work.files}),
        model_calls=len(responses),
        tokens=None if usage_unknown else sum(responses.values(), Tokens()),
        contributors=[
            Contribution(
                actor, w.counts.get(ev.PROMPT, 0), w.counts.get(ev.REASONING, 0), sorted(w.files)
            )
            for actor, w in by_actor.items()
        ],
    )


def one_line(text: str, length: int = TITLE_LENGTH) -> str:
    line = " ".join(text[: 20 * length].split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def _keep_largest(responses: dict[str, Tokens], response: str, tokens: Tokens) -> None:
    """A response that was captured while it streamed is recorded again as it grows."""
    known = responses.get(response)
    if known is None or tokens.total > known.total:
        responses[response] = tokens
