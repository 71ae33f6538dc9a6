"""One session: its transcript, its changes, or one long step in full."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

from backstory.model import diffs
from backstory.model import events as ev
from backstory.model.display import NO_EDITS, counted, edit_name, session_counts
from backstory.model.errors import NotFound
from backstory.model.names import short_session
from backstory.model.sessions import Session, one_line
from backstory.model.turns import turns_of
from backstory.services import selection
from backstory.services.browsing import sessions
from backstory.services.browsing.sessions import Change, Transcript
from backstory.services.project import Project
from backstory.web.pages import addresses, code, parts, steps
from backstory.web.pages.addresses import Address
from backstory.web.pages.steps import Step
from backstory.web.pages.tree import Content, Node, h
from backstory.web.pages.view import View
from backstory.web.site import Visit

_OUTLINE, _CHANGE_LINES, _LINES, _CHARACTERS = 60, 300, 500, 100_000


def view(visit: Visit, at: Address) -> View:
    scope = selection.narrowed(visit.scope, at["project"])
    transcript = _found(scope, at.id)
    session = transcript.session
    if at["event"]:
        body = _whole(transcript, at)
    elif at["show"] == "changes":
        body = _changes(session, sessions.changes(scope, session.id), at)
    else:
        body = _transcript(transcript, at)
    tabs = parts.tabs(
        Address(addresses.session(session.project, session.id, show=at["show"])),
        "show",
        {"": "Transcript", "changes": "Changes"},
    )
    return View(f"Session {short_session(session.id)}", [_heading(session, tabs), body])


def _found(scope: Sequence[Project], id_: str) -> Transcript:
    with suppress(NotFound):
        transcript = sessions.transcript(scope, id_)
        # A short id that was forgotten must not pass for the start of another.
        if transcript.session.id == id_ or len(id_) >= sessions.SHORT_ID:
            return transcript
    raise NotFound(
        "That session is not here.",
        hint="It was forgotten, or belongs to a team that is not selected.",
    )


def _heading(session: Session, tabs: Node) -> Content:
    above = [h("a", "Sessions", href="/sessions"), h("code", session.id)]
    if session.parent:
        relation = f"{(session.relation or 'part').title()} of {session.parent[:8]}"
        above.insert(1, h("a", relation, href=addresses.session(session.project, session.parent)))
    about = parts.facts(
        *(parts.person(work.actor, True) for work in session.contributors),
        session.agent,
        session.project,
        session.branch and h("code", session.branch),
        parts.when(session.started),
        *session_counts(session),
        h("a", "What it taught", href=addresses.to("/knowledge", session=session.id)),
    )
    return h(".crumbs", above), parts.heading(session.title or "Untitled", about, tabs)


def _transcript(transcript: Transcript, at: Address) -> Content:
    session = transcript.session
    every = steps.steps_of(turns_of(session, transcript.events()), transcript.children)
    wanted = (n for n, step in enumerate(every) if any(e.id == at["at"] for e in step.events))
    target = next(wanted, None)
    start, stop, pager = _page(at, [step.cost for step in every], target, "steps")
    drawn = [steps.drawn(session, every[n], n == target) for n in range(start, stop)]
    runs = groupby(drawn, key=lambda node: "step" in str(node.attributes["class"]).split())
    thread = [h(".steps", run) if is_folded else list(run) for is_folded, run in runs]
    return h(
        ".split",
        h(".thread", pager if start else None, thread or parts.empty("Nothing was said"), pager),
        _outline(session, every, start, stop),
    )


def _page(
    at: Address, costs: list[int], target: int | None, noun: str
) -> tuple[int, int, Node | None]:
    starts = steps.page_starts(costs)
    page = bisect_right(starts, at.number("start") if target is None else target) - 1
    start, stop = [*starts, len(costs)][page : page + 2]
    elsewhere = Address(at.changed(at=None))
    return start, stop, parts.uneven_pager(elsewhere, starts, page, len(costs), noun)


def _outline(session: Session, every: Sequence[Step], start: int, stop: int) -> Node:
    prompts = [(n, step.turn, step.event) for n, step in enumerate(every) if step.opens]
    first = max(0, sum(n < start for n, _, _ in prompts) - _OUTLINE // 6)
    shown = prompts[first : first + _OUTLINE]
    links = [
        h(
            "a",
            h("small", str(turn)),
            h("span", one_line(event.text, 140)),
            href=addresses.session(session.project, session.id, at=event.id),
            classes="" if start <= n < stop else "elsewhere",
        )
        for n, turn, event in shown
        if event
    ]
    left = len(prompts) - len(shown)
    return h(
        "aside.outline",
        h("header", h("h2", "Prompts"), h("button.quiet", "Unfold all", data_command="unfold")),
        links,
        h("p.note", f"{counted(left, 'other prompt')} not listed.") if left else None,
    )


def _changes(session: Session, changes: list[Change], at: Address) -> Content:
    if not changes:
        return parts.empty("No changes", NO_EDITS)
    costs = [10 + min(change.edit.text.count("\n"), _CHANGE_LINES) for change in changes]
    start, stop, pager = _page(at, costs, None, "edits")
    body: list[Content] = []
    for prompt, caused in groupby(changes[start:stop], key=lambda change: change.prompt):
        body += (
            h("p.cause", one_line(prompt or "No prompt was recorded.", 400)),
            [_change(session.project, change) for change in caused],
        )
    return h(".thread", body, pager)


def _change(project: str, change: Change) -> Node:
    edit = change.edit
    link = addresses.session(project, change.session, at=edit.id)
    counts = parts.changed(change.added, change.removed)
    source = h("a.permalink", "In transcript", href=link, data_row="")
    return h(
        "section.change",
        steps.caption(project, edit, counts, source),
        steps.edit(project, change.session, edit, _CHANGE_LINES),
        key=edit.id,
    )


def _whole(transcript: Transcript, at: Address) -> Content:
    event = next((event for event in transcript.events() if event.id == at["event"]), None)
    if event is None:
        raise NotFound("That step is not here.", hint="It may have been forgotten.")
    text, is_edit = steps.text_of(event), event.kind == ev.EDIT
    size, total = (_LINES, text.count("\n") + 1) if is_edit else (_CHARACTERS, len(text))
    start = parts.first_shown(at, size, total)
    back = addresses.session(transcript.session.project, transcript.session.id, at=event.id)
    name = edit_name(event) if is_edit else event.tool or event.kind.title()
    caption = h(
        ".caption",
        h("b", name),
        parts.changed(*diffs.line_counts(text)) if is_edit else None,
        h("a.permalink", "In transcript", href=back),
    )
    shown = (
        code.diff(event.path, text, start, start + size)
        if is_edit
        else h("pre", text[start : start + size])
    )
    pager = parts.pager(at, start, size, total, "lines" if is_edit else "characters")
    return h(".thread", h("section.change", caption, shown), pager)
