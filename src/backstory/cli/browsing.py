"""`sessions`, `show`, `diff`, `contributors` and `export`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from backstory.cli import options, output, transcript_view
from backstory.cli.output import line, styled
from backstory.index.catalogue import Filters
from backstory.model.display import NO_EDITS, counted, inert, rounded, stamp
from backstory.model.turns import by_file
from backstory.services import scoping
from backstory.services.browsing import sessions

_NONE_YET = "No sessions yet. `backstory sync` captures yours and pulls your teammates'."


@options.command("sessions")
@options.list_verb
@click.option("--subagents", is_flag=True, help="List subagents' sessions too.")
@options.limit(20)
@options.filters
@options.team
def sessions_command(
    teams: tuple[str, ...], subagents: bool, limit: int, as_json: bool, **chosen: Any
) -> None:
    """List sessions, newest first."""
    scope, filters = scoping.for_person(Path.cwd(), teams), Filters(**chosen)
    found = sessions.recent(scope, filters, subagents, limit + 1 if limit else 0)
    found, more = found[: limit or None], 0 < limit < len(found)
    if as_json:
        output.report(sessions=found, more=more)
        return
    if not found:
        output.say(_NONE_YET if filters == Filters() else "No session matches those filters.")
        return
    several = len({project.id for project in scope}) > 1
    rows = [
        (
            sessions.short_id(scope, s.id),
            stamp(s.started),
            s.actor,
            s.agent,
            s.prompts,
            len(s.files),
            rounded(s.tokens.total) if s.tokens else "?",
            f"{s.project}: " * several + s.label,
        )
        for s in found
    ]
    headings = ("ID", "STARTED", "WHO", "AGENT", "PROMPTS", "FILES", "TOKENS", "TITLE")
    table = output.table(headings, rows, headings[4:7], ("TOKENS", "FILES", "PROMPTS"))
    output.page([*table, *[styled("There are more: --limit 0 lists all.", dim=True)] * more])


@options.command("show")
@options.session
@click.option("--full", is_flag=True, help="Show tool calls, output and diffs whole.")
@options.team
def show_command(teams: tuple[str, ...], session: str, full: bool, as_json: bool) -> None:
    """Read a session. The start of its id is enough."""
    transcript = sessions.transcript(scoping.for_person(Path.cwd(), teams), session)
    if as_json:
        events = list(transcript.events())
        output.report(session=transcript.session, children=transcript.children, events=events)
    else:
        output.page(transcript_view.session_lines(transcript, full))


@options.command("diff")
@options.session
@options.file("Only this file, folder or glob.")
@click.option("--stat", is_flag=True, help="Only count the lines changed in each file.")
@options.team
def diff_command(
    teams: tuple[str, ...], session: str, file: str | None, stat: bool, as_json: bool
) -> None:
    """Show a session's edits, under the prompts that caused them."""
    changes = sessions.changes(scoping.for_person(Path.cwd(), teams), session, file)
    if as_json:
        output.report(changes=changes)
    elif not changes:
        output.say(NO_EDITS)
    else:
        output.page(_stat_lines(changes) if stat else transcript_view.change_lines(changes))


def _stat_lines(changes: list[sessions.Change]) -> Iterator[str]:
    files = sorted(by_file(change.edit for change in changes), key=lambda file: file.path)
    for file in files:
        removed = styled(f"-{file.removed}".rjust(6), fg="red")
        yield f"{styled(f'{file.added:+6}', fg='green')}{removed}  {line(file.path)}"
    yield f"{counted(len(changes), 'edit')} to {counted(len(files), 'file')}"


@options.command("contributors")
@click.option("--session", metavar="ID", help="Only this session's.")
@options.team
def contributors_command(teams: tuple[str, ...], session: str | None, as_json: bool) -> None:
    """List who has worked here, and how much."""
    people = sessions.contributors(scoping.for_person(Path.cwd(), teams), session)
    if as_json:
        output.report(contributors=people)
    elif not people:
        output.say(_NONE_YET)
    else:
        headings = ("WHO", "SESSIONS", "PROMPTS", "THOUGHTS", "FILES", "LAST ACTIVE")
        rows = [
            (p.actor, p.sessions, p.prompts, p.thoughts, p.files, stamp(p.last_active))
            for p in people
        ]
        output.page(output.table(headings, rows, headings[1:5]))


@options.command("export")
@options.session
@click.option("--format", "form", type=click.Choice(["markdown", "jsonl"]), default="markdown")
@options.team
def export_command(teams: tuple[str, ...], session: str, form: str, as_json: bool) -> None:
    """Print a whole session as Markdown or JSONL."""
    from backstory.services.browsing.export import markdown

    transcript = sessions.transcript(scoping.for_person(Path.cwd(), teams), session)
    if form == "jsonl":
        pieces = transcript.jsonl()
    else:
        pieces = (inert(piece).encode() for piece in markdown(transcript))
    if as_json:
        output.report(session=transcript.session.id, **{form: b"".join(pieces).decode()})
    else:
        with output.writing(sys.stdout):
            sys.stdout.buffer.writelines(pieces)
