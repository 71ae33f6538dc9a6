"""One session: its transcript, its changes, or one long step in full."""

from functools import cache, partial
from itertools import groupby

from backstory.model import diffs
from backstory.model import events as ev
from backstory.model.display import NO_EDITS, counted, edit_name, session_counts
from backstory.model.errors import NotFound
from backstory.model.names import short_session
from backstory.model.sessions import Session, one_line
from backstory.model.turns import turns_of
from backstory.services import selection
from backstory.services.browsing import chapters, sessions
from backstory.services.browsing.chapters import Chapters
from backstory.services.browsing.sessions import Change
from backstory.web.pages import addresses, code, paging, parts, steps
from backstory.web.pages.addresses import Address
from backstory.web.pages.steps import Step
from backstory.web.pages.tree import Content, Node, h
from backstory.web.pages.view import View
from backstory.web.site import Visit

_OUTLINE, _CHANGE_LINES, _LINES, _CHARACTERS = 60, 300, 500, 100_000


def view(visit: Visit, at: Address) -> View:
    scope = selection.narrowed(visit.scope, at["project"])
    try:
        found = sessions.locate(scope, at.id)[1].id
    except NotFound:
        found = ""
    # A short id that was forgotten must not pass for the start of another.
    if not found or (found != at.id and len(at.id) < sessions.SHORT_ID):
        raise NotFound(
            "That session is not here.",
            hint="It was forgotten, or belongs to a team that is not selected.",
        )
    return chapters.read(scope, found, partial(_view, at))


def _view(at: Address, whole: Chapters) -> View:
    session = whole.session
    shown = _step if at["event"] else _changes if at["show"] == "changes" else _transcript
    body = shown(whole, at)
    tabs = parts.tabs(
        Address(addresses.session(session.project, session.id, show=at["show"])),
        "show",
        {"": "Transcript", "changes": "Changes"},
    )
    return View(f"Session {short_session(session.id)}", [_heading(session, tabs), body])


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


def _transcript(whole: Chapters, at: Address) -> Content:
    session = whole.session

    @cache
    def load(chapter: int) -> list[Step]:
        turns = turns_of(session, whole.events_in(chapter))
        begun = whole.begun_in(chapter, whole.children)
        return steps.steps_of(turns, begun, whole.prompts_before(chapter))

    holder = whole.holding(at["at"])
    places = (
        (holder, n)
        for n, step in enumerate(load(holder) if at["at"] else ())
        if any(event.id == at["at"] for event in step.events)
    )
    target = next(places, None)
    page = paging.page(at, len(whole), load, lambda step: step.cost, "steps", target)
    chapter, every, start, stop, pager = page
    drawn = [steps.drawn(session, every[n], (chapter, n) == target) for n in range(start, stop)]
    runs = groupby(drawn, key=lambda node: "step" in str(node.attributes["class"]).split())
    thread = [h(".steps", run) if is_folded else list(run) for is_folded, run in runs]
    above = pager if start or chapter else None
    return h(
        ".split",
        h(".thread", above, thread or parts.empty("Nothing was said"), pager),
        _outline(whole, page),
    )


def _outline(whole: Chapters, page: paging.Page[Step]) -> Node:
    session, every = whole.session, page.every
    passed = whole.prompts_before(page.chapter) + sum(step.opens for step in every[: page.start])
    first = max(0, passed - _OUTLINE // 6)
    wanted = slice(first, first + _OUTLINE)
    if len(whole) > 1:
        shown, total = whole.prompts(wanted), session.prompts
    else:
        openings = [step.event for step in every if step.opens and step.event]
        shown, total = openings[wanted], len(openings)
    here = {step.turn for step in every[page.start : page.stop] if step.opens}
    links = [
        h(
            "a",
            h("small", str(turn)),
            h("span", one_line(event.text, 140)),
            href=addresses.session(session.project, session.id, at=event.id),
            classes="" if turn in here else "elsewhere",
        )
        for turn, event in enumerate(shown, first + 1)
    ]
    left = total - len(shown)
    return h(
        "aside.outline",
        h("header", h("h2", "Prompts"), h("button.quiet", "Unfold all", data_command="unfold")),
        links,
        h("p.note", f"{counted(left, 'other prompt')} not listed.") if left else None,
    )


def _changes(whole: Chapters, at: Address) -> Content:
    def cost(change: Change) -> int:
        return 10 + min(change.edit.text.count("\n"), _CHANGE_LINES)

    session, load = whole.session, cache(whole.changes_in)
    _, changes, start, stop, pager = paging.page(at, len(whole), load, cost, "edits")
    if not changes:
        return parts.empty("No changes", NO_EDITS)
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


def _step(whole: Chapters, at: Address) -> Content:
    events = whole.events_in(whole.holding(at["event"]))
    event = next((event for event in events if event.id == at["event"]), None)
    if event is None:
        raise NotFound("That step is not here.", hint="It may have been forgotten.")
    text, is_edit = steps.text_of(event), event.kind == ev.EDIT
    size, total = (_LINES, text.count("\n") + 1) if is_edit else (_CHARACTERS, len(text))
    start = parts.first_shown(at, size, total)
    back = addresses.session(whole.session.project, whole.session.id, at=event.id)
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
