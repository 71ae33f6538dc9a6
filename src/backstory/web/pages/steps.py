"""A transcript as steps: what was said in full, and each use of a tool folded to a line."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from msgspec import Struct, field

from backstory.model import diffs
from backstory.model import events as ev
from backstory.model.display import call_gist, call_text, counted, edit_kind, edit_name
from backstory.model.events import Event
from backstory.model.sessions import Session, one_line
from backstory.model.turns import Turn
from backstory.web.pages import addresses, code, parts, prose
from backstory.web.pages.tree import Content, Node, h

_DIFF_LINES, _SAID, _FOLDED = 80, 12_000, 3000


class Step(Struct):
    turn: int
    """Its number. What precedes the first prompt has 0."""
    event: Event | None = None
    outcome: list[Event] = field(default_factory=list)
    """A call's results and edits."""
    opens: bool = False
    helper: Session | None = None
    """A session that began here, such as a subagent's."""

    @property
    def events(self) -> list[Event]:
        return [self.event, *self.outcome] if self.event else []

    @property
    def cost(self) -> int:
        return 6 + sum(map(_cost, self.events))


def steps_of(turns: Sequence[Turn], children: Iterable[Session], number: int) -> list[Step]:
    """`number` is that of the turn before."""
    steps: list[Step] = []
    calls: dict[str, Step] = {}
    waiting = sorted(children, key=lambda child: child.started, reverse=True)
    for turn in turns:
        number += bool(turn.opening)
        for event in turn.events():
            while waiting and waiting[-1].started < event.ts:
                steps.append(Step(number, helper=waiting.pop()))
            if event.kind in (ev.RESULT, ev.EDIT) and event.call in calls:
                calls[event.call].outcome.append(event)
                continue
            steps.append(Step(number, event, opens=event is turn.opening))
            if event.kind == ev.CALL:
                calls[event.id] = steps[-1]
    return steps + [Step(number, helper=child) for child in reversed(waiting)]


def drawn(session: Session, step: Step, is_target: bool) -> Node:
    if step.helper:
        return _helper(step.helper)
    assert step.event
    event = step.event
    if step.opens:
        node = _prompt(session, event, step.turn)
    elif event.kind == ev.ANSWER:
        node = h(".answer", prose.markdown(event.text[:_SAID]), _rest(session, event, _SAID))
    else:
        node = _fold(session, step.events)
    node.attributes["key"] = event.id
    if is_target:
        node.attributes |= {"data-target": "", "tabindex": -1}
        node.attributes |= {"open": True} if node.tag == "details" else {}
    return node


def edit(project: str, session: str, event: Event, most: int = _DIFF_LINES) -> Content:
    """Its first lines, and a link to the others."""
    left = event.text.count("\n") + 1 - most
    whole = addresses.session(project, session, event=event.id)
    more = h("a.more", f"Show {counted(left, 'more line')}", href=whole) if left > 0 else None
    return code.diff(event.path, event.text, 0, most) if event.text else None, more


def caption(project: str, event: Event, *rest: Content) -> Node:
    is_here = event.change != "delete" and not event.path.startswith("/")
    name = h("a", edit_name(event), href=addresses.blame(project, event.path) if is_here else None)
    return h(".caption", name, edit_kind(event), rest)


def text_of(event: Event) -> str:
    return call_text(event) if event.kind == ev.CALL else event.text


def _cost(event: Event) -> int:
    if event.kind == ev.EDIT:
        return min(event.text.count("\n"), _DIFF_LINES)
    return min(len(event.text), _SAID) // (60 if event.kind == ev.ANSWER else 1500)


def _prompt(session: Session, event: Event, turn: int) -> Node:
    is_typed = event.kind == ev.PROMPT
    who = parts.person(event.actor, True) if is_typed else parts.badge("subagent's brief")
    link = h(
        "a.permalink",
        f"Turn {turn}",
        href=addresses.session(session.project, session.id, at=event.id),
    )
    return h(
        "section.prompt",
        h("header", who, parts.when(event.ts), link),
        h("p", event.text[:_SAID].strip()),
        _rest(session, event, _SAID),
        style=f"--tone: {parts.tone_of(event.actor)}",
        data_row="",
        tabindex=-1,
    )


def _helper(child: Session) -> Node:
    return h(
        "a.step.helper",
        h("b", (child.relation or "session").title()),
        h("span.gist", child.title),
        h("small", counted(child.tool_calls, "tool call")),
        href=addresses.session(child.project, child.id),
        key=child.id,
    )


def _fold(session: Session, events: list[Event]) -> Node:
    first, edits = events[0], [event for event in events if event.kind == ev.EDIT]
    names = {ev.CALL: first.tool, ev.REASONING: "Thinking", ev.NOTE: first.about or "Note"}
    marks: list[Content] = [parts.badge("failed", "bad")] if any(e.failed for e in events) else []
    if edits:
        counts = [diffs.line_counts(each.text) for each in edits]
        marks.append(parts.changed(*map(sum, zip(*counts, strict=True))))
    gist = ", ".join(map(edit_name, edits)) or _gist(first)
    label = h("b", one_line(names.get(first.kind, first.kind.title()), 40))
    return h(
        "details.step",
        h("summary", label, h("span.gist", one_line(gist, 240)), marks),
        h(".inside", _inside(session, events, bool(edits))),
        classes="aside" if first.kind in (ev.REASONING, ev.NOTE) else "",
    )


def _gist(event: Event) -> str:
    return call_gist(event) if event.kind == ev.CALL else event.text[:2000].replace("**", "")


def _inside(session: Session, events: list[Event], has_edits: bool) -> Iterator[Content]:
    link = partial(addresses.session, session.project, session.id)
    links = [h("a", "Link to this step", href=link(at=events[0].id))]
    for event in sorted(events, key=lambda event: event.kind != ev.EDIT):
        if event.kind == ev.EDIT:
            yield caption(session.project, event), edit(session.project, session.id, event)
        elif event.kind == ev.CALL and has_edits:  # Its arguments mostly repeat the diff.
            links.append(h("a", "Show the call", href=link(event=event.id)))
        elif text := text_of(event):
            kind = "failed" if event.failed else event.kind
            yield h("pre", text[:_FOLDED], classes=f"is-{kind}"), _rest(session, event, _FOLDED)
    yield h(".more", links)


def _rest(session: Session, event: Event, shown: int) -> Node | None:
    if (left := len(text_of(event)) - shown) <= 0:
        return None
    whole = addresses.session(session.project, session.id, event=event.id)
    return h("a.more", f"Show {counted(left, 'more character')}", href=whole)
