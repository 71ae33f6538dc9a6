"""A file, with the prompt behind each line."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

from backstory.model.display import counted
from backstory.services.browsing.sessions import SHORT_ID
from backstory.services.origins import blaming, code_files, explaining, why_text
from backstory.services.origins.blaming import Line
from backstory.services.origins.explaining import Target
from backstory.services.origins.stories import Story
from backstory.system import files
from backstory.web.pages import addresses, code, parts
from backstory.web.pages.addresses import Address
from backstory.web.pages.tree import Content, Node, h, slot
from backstory.web.pages.view import LATER, View
from backstory.web.site import Visit

_FILES, _LINES = 100, 400


def view(visit: Visit, at: Address) -> View:
    checkouts = sorted({p.id for p in visit.scope if not p.binding.clone_of})
    if not checkouts:
        advice = parts.with_commands("Run `backstory init` in one, or select another team.")
        return View("Code", [parts.heading("Code"), parts.empty("No checkout is here", advice)])
    project, top = code_files.checkout_for(visit.scope, at["project"] or None, visit.cwd)
    if not at["file"]:
        return _files(at, project.id, checkouts, top)
    path = blaming.located(at["file"], top)[1]
    watched = top / path, files.stamp_of(top / path)
    found = blaming.blame(project, path, top=top)
    chosen = at.number("line") if at.number("line") <= len(found.lines) else 0
    start = parts.first_shown(at, _LINES, len(found.lines), chosen - 1 if chosen else None)
    traced = sum(line.session is not None for line in found.lines)
    summary = f"{traced:,} of {counted(len(found.lines), 'line')} traced to a prompt"
    edits = h("a", "Sessions that edited it", href=addresses.to("/sessions", file=path))
    hint = "Choose a line to see what was asked, thought and tried."
    pager = parts.pager(Address(at.changed(line=None)), start, _LINES, len(found.lines), "lines")
    lines = h(".blame", _runs(at, project.id, path, found.lines[start : start + _LINES], chosen))
    body = [
        h(".crumbs", h("a", "Code", href=addresses.to("/code", project=project.id)), project.id),
        parts.heading(
            h("span.path", path), parts.facts(summary, found.note, None if chosen else hint, edits)
        ),
        h(
            "div",
            h("div", lines if found.lines else parts.empty("This file is empty"), pager),
            h("aside.card.story", slot(LATER)) if chosen else None,
            classes="split wide" if chosen else "",
        ),
    ]
    later = partial(_why, at, project.id, Target(top, path, chosen, chosen)) if chosen else None
    return View(path, body, later=later, file=watched)


def _files(at: Address, project: str, checkouts: list[str], top: Path) -> View:
    paths = code_files.matching(code_files.listed(top), at["q"])
    start = parts.first_shown(at, _FILES, len(paths))
    rows = [
        h(
            "a.item.file",
            h("span", folder + slash),
            name,
            href=addresses.blame(project, path),
            data_row="",
        )
        for path in paths[start : start + _FILES]
        for folder, slash, name in [path.rpartition("/")]
    ]
    several = parts.choice("project", project, checkouts) if len(checkouts) > 1 else None
    body = [
        parts.heading("Code", "Open a file to see who prompted each line, and why."),
        parts.filters(at, parts.words(at, "q", "Find a file"), several),
        h(".list", rows) if rows else parts.empty("No file matches"),
        parts.pager(at, start, _FILES, len(paths), "files"),
    ]
    return View("Code", body)


def _runs(
    at: Address, project: str, path: str, lines: Sequence[Line], chosen: int
) -> Iterator[Node]:
    codes = iter(code.coloured(code.lexer_for(path), [line.text for line in lines]))
    # A line's link is the page's with a number at the end.
    link = at.changed(line=None) + "&line="
    for _, run in groupby(lines, key=lambda line: (line.session, line.prompt_id)):
        first, *others = run
        rows = [
            h(
                "a.line",
                h("code", next(codes)),
                href=f"{link}{line.line}",
                data_number=line.line,
                data_target="" if line.line == chosen else None,
                data_row="",
                draggable=False,
            )
            for line in (first, *others)
        ]
        tone = f"--tone: {parts.tone_of(first.actor or '')}" if first.session else None
        yield h(".run", h(".origin", _origin(project, first)), h("div", rows), style=tone)


def _origin(project: str, line: Line) -> Node | None:
    if not (line.session and line.ts):
        return None
    prompt = line.prompt or "No prompt was recorded"
    return h(
        "a",
        parts.avatar(line.actor or "?"),
        h("span", prompt),
        href=addresses.session(project, line.subagent or line.session, at=line.edit_id),
        title=f"{line.actor}, {parts.day(line.ts)}: {prompt}",
    )


def _why(at: Address, project_id: str, target: Target, visit: Visit) -> Node:
    project, _ = code_files.checkout_for(visit.scope, project_id, visit.cwd)
    stories = explaining.why(project, target, 1).stories
    start = ((target.first or 1) - 1) // _LINES * _LINES
    close = h("a.quiet", "Close", href=at.changed(line=None, start=start))
    return h(
        "div",
        h("header", h("h2", f"Line {target.first}"), close),
        (_story(project_id, story) for story in stories),
    )


def _story(project: str, story: Story) -> Content:
    opening: Content = h("p.note", why_text.UNKNOWN)
    if story.session and story.ts:
        link = addresses.session(project, story.subagent or story.session, at=story.edit_id)
        opening = (
            h("blockquote", story.prompt or "No prompt was recorded."),
            parts.facts(parts.person(story.actor or "", True), story.agent, parts.when(story.ts)),
            h("a.button", "Open this turn", href=link),
        )
    sections = why_text.sections(story, lambda id_: id_[:SHORT_ID])
    return opening, [
        (h("h3", label), [h("p", text, classes=f"is-{kind}") for kind, text in texts])
        for label, texts in sections
    ]
