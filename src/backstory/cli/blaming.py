"""`blame`."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from shlex import quote

import click

from backstory.cli import options, output
from backstory.cli.output import line, styled
from backstory.model.display import counted, inert, stamp
from backstory.services.origins import blaming
from backstory.services.origins.blaming import Blame, Line
from backstory.services.project import Project, project_at

revision = click.option("--rev", metavar="REV", help="The file as it was in this commit.")

_BARS = {"high": "┃", "medium": "│", "low": "┆"}
_COLOURS = ("cyan", "green", "magenta", "yellow", "blue")


@options.command("blame")
@click.argument("file")
@revision
def blame_command(file: str, rev: str | None, as_json: bool) -> None:
    """Show who prompted each line of a file.

    The bar beside a line is ┃ for high confidence, │ for medium and ┆ for low. A line with no bar
    is of unknown origin, which does not mean that a person typed it.
    """
    project = project_at(Path.cwd())
    top, path = blaming.located(file, Path.cwd())
    found = blaming.blame(project, path, rev, top)
    if as_json:
        output.report(found)
    else:
        output.page(_rows(project, found, file))


def _rows(project: Project, found: Blame, typed: str) -> Iterator[str]:
    """A heading wherever the prompt changes, so that the code keeps nearly the whole width."""
    digits, colours, last = len(str(len(found.lines))), dict[str | None, str](), None
    headings: dict[tuple[str | None, str | None], str] = {}
    for each in found.lines:
        origin = each.session, each.prompt_id
        colour = colours.setdefault(each.prompt_id, _COLOURS[len(colours) % len(_COLOURS)])
        if each.session and origin != last:
            if origin not in headings:
                headings[origin] = _heading(project, each, digits, colour)
            yield headings[origin]
        last = origin if each.session else last if not each.text.strip() else None
        margin = _margin(each.confidence, colour) % f"{each.line:>{digits}}"
        yield f"{margin} {inert(each.text.expandtabs(4))}".rstrip()
    yield ""
    written = [each for each in found.lines if each.text.strip()]
    people = Counter(each.actor for each in written if each.session)
    shares = [f"{count:,} prompted by {actor}" for actor, count in people.most_common()]
    if unknown := len(written) - people.total():
        shares.append(f"{unknown:,} of unknown origin")
    yield line(
        f"{counted(len(written), 'line')} with text: {', '.join(shares) or 'none to trace'}."
    )
    if found.note:
        yield line(found.note)
    if first := next((each for each in written if each.session), None):
        more = f" --rev {found.revision[:8]}" if found.revision else ""
        target = "./" * typed.startswith("-") + f"{typed}:{first.line}"
        yield line(f"For the reasons: backstory why {quote(target)}{more}", dim=True)


@cache
def _margin(confidence: str | None, colour: str) -> str:
    """With a place for the line's number."""
    return f"{styled('%s', dim=True)} {styled(_BARS[confidence], fg=colour) if confidence else ' '}"


def _heading(project: Project, first: Line, digits: int, colour: str) -> str:
    from backstory.services.browsing.sessions import short_id

    assert first.session
    assert first.ts
    who = line(f"{first.actor}, {first.agent}, {stamp(first.ts)[:10]}, ")
    who += line(short_id([project], first.session))
    room = max(output.size().columns - digits - len(who) - 5, 16)
    prompt = output.clipped(line(first.prompt or "(no prompt was recorded)"), room)
    return f"{' ' * digits} {styled(f'┌ {who}', fg=colour)}  {styled(prompt, bold=True)}"
