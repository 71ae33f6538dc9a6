"""A session and its diffs, laid out for a terminal."""

from collections.abc import Iterator
from textwrap import wrap
from typing import Any

from backstory.cli import output
from backstory.cli.output import line, styled
from backstory.model import diffs
from backstory.model import events as ev
from backstory.model.display import (
    call_text,
    counted,
    edit_kind,
    edit_name,
    session_counts,
    session_facts,
    stamp,
)
from backstory.model.events import Event
from backstory.model.sessions import one_line
from backstory.services.browsing.sessions import Change, Transcript, short_id

_SIGN_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_OUTPUT_LINES, _DIFF_LINES = 3, 20


def session_lines(transcript: Transcript, full: bool) -> Iterator[str]:
    session, project = transcript.session, transcript.project
    yield from prose(session.title or "(untitled)", "", bold=True)
    yield line(session.id, fg="yellow")
    yield line(" · ".join(session_facts(session)), dim=True)
    yield line(" · ".join(session_counts(session)), dim=True)
    if session.parent:
        yield line(f"A {session.relation} of {session.parent}", dim=True)
    for child in transcript.children:
        label = f"{short_id([project], child.id)} {one_line(child.title, 50)}"
        yield line(f"Has a {child.relation}: {label}", dim=True)
    for event in transcript.events():
        yield from _event_lines(event, full)


def _event_lines(event: Event, full: bool) -> Iterator[str]:
    if event.kind == ev.PROMPT:
        yield ""
        yield f"{line('▌ ' + event.actor, fg='blue', bold=True)}  {line(stamp(event.ts), dim=True)}"
        yield from prose(event.text, styled("▌ ", fg="blue"), bold=True)
    elif event.kind == ev.ANSWER:
        yield ""
        yield from prose(event.text, "  ")
    elif event.kind == ev.REASONING:
        yield ""
        yield from prose(event.text, styled("┊ ", dim=True), dim=True, italic=True)
    elif event.kind == ev.NOTE:
        yield ""
        yield from _clipped(f"[{event.about}] {event.text}", "  ", None if full else 3, dim=True)
    elif event.kind == ev.CALL:
        text = f"{event.tool} {call_text(event, brief=not full)}"
        yield from _clipped(
            f"→ {text}" if full else f"→ {one_line(text, 400)}",
            "  ",
            None if full else 1,
            fg="magenta",
        )
    elif event.kind == ev.RESULT and event.text:
        style: dict[str, Any] = {"fg": "red"} if event.failed else {"dim": True}
        yield from _clipped(event.text, "    ", None if full else _OUTPUT_LINES, **style)
    elif event.kind == ev.EDIT:
        yield from _diff_lines(event, "    ", None if full else _DIFF_LINES)


def change_lines(changes: list[Change]) -> Iterator[str]:
    prompt = None
    for change in changes:
        if change.prompt and change.prompt != prompt:
            yield from prose(one_line(change.prompt, 300), styled("▌ ", fg="blue"), bold=True)
            yield ""
        prompt = change.prompt
        yield from _diff_lines(change.edit, "", None)
        yield ""


def _diff_lines(edit: Event, indent: str, most: int | None) -> Iterator[str]:
    added, removed = diffs.line_counts(edit.text)
    facts = ", ".join(filter(None, [edit_kind(edit), f"+{added} -{removed}"]))
    yield f"{indent}{line(edit_name(edit), bold=True)} {line(f'({facts})', dim=True)}"
    rows = edit.text.split("\n") if edit.text else []
    for row in rows[:most]:
        yield indent + styled(row, fg=_SIGN_COLOURS.get(row[:1]))
    yield from _left_out(len(rows), most, indent)


def prose(text: str, indent: str, **style: Any) -> Iterator[str]:
    width = max(20, min(output.size().columns, 110) - 3)
    for row in text.strip("\n").split("\n"):
        fits = not width < len(row) < 20_000
        for part in (
            [row] if fits else wrap(row, width, break_long_words=False, break_on_hyphens=False)
        ):
            yield indent + styled(part, **style)


def _clipped(text: str, indent: str, most: int | None, **style: Any) -> Iterator[str]:
    rows, width = text.strip("\n").split("\n"), output.size().columns - len(indent) - 1
    for row in rows[:most]:
        if most is not None:
            row = output.clipped(row[:1000].expandtabs(4), width)
        yield indent + styled(row, **style)
    yield from _left_out(len(rows), most, indent)


def _left_out(count: int, most: int | None, indent: str) -> Iterator[str]:
    if most is not None and count > most:
        yield indent + styled(f"… {counted(count - most, 'more line')} (--full)", dim=True)
