"""`why`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from textwrap import dedent, wrap

import click

from backstory.cli import options, output
from backstory.cli.blaming import revision
from backstory.cli.output import line, styled
from backstory.cli.transcript_view import prose
from backstory.model.display import counted
from backstory.services import background
from backstory.services.browsing import sessions
from backstory.services.origins import explaining, why_text
from backstory.services.origins.explaining import Why
from backstory.services.origins.stories import Story
from backstory.services.origins.why_text import Part, Shorten
from backstory.services.project import project_at

_LABEL = 9


@options.command("why")
@click.argument("target")
@revision
@options.limit(3)
def why_command(target: str, rev: str | None, limit: int, as_json: bool) -> None:
    """Tell why code is as it is: FILE:LINE, a file or a commit.

    It gives the prompt, what the agent thought and said, what was tried before, later changes and
    related knowledge. TARGET can also be a range, such as app.py:10-20.
    """
    project = project_at(Path.cwd())
    asked = explaining.target_of(target, Path.cwd(), rev)
    background.learn_if_no_worker(project)
    found = explaining.why(project, asked, limit)
    if as_json:
        output.report(found)
    else:
        output.page(_rows(found, partial(sessions.short_id, [project]), asked.first is None))


def _rows(found: Why, shorten: Shorten, is_whole: bool) -> Iterator[str]:
    groups = [list(_story(story, shorten)) for story in found.stories]
    if is_whole or len(found.stories) + found.more > 1:
        groups.insert(0, list(prose(why_text.summary(found), "")))
    if is_whole and found.unknown:
        unknown: list[Part] = [("prose", place) for place in why_text.places(found.unknown)]
        groups.append(list(_section("Unknown", unknown)))
    if found.more:
        groups.append(
            [styled(f"{counted(found.more, 'more prompt')}: --limit 0 shows all.", dim=True)]
        )
    if found.note:
        groups.insert(0, [line(found.note)])
    for number, group in enumerate(groups):
        yield from [""] * bool(number) + group


def _story(story: Story, shorten: Shorten) -> Iterator[str]:
    first, *others = why_text.places(story.places)
    yield from prose(line(first), "", fg="yellow", bold=True)
    digits = len(str(story.code[-1][0])) if story.code else 0
    texts = dedent("\n".join(text.expandtabs(4) for _, text in story.code)).split("\n")
    for (number, _), text in zip(story.code, texts, strict=False):
        shown = output.clipped(line(text), output.size().columns - digits - 2)
        yield f"{styled(f'{number:>{digits}}', dim=True)}  {shown}"
    for place in others:
        yield from prose(line(place), "", fg="yellow")
    yield ""
    if story.session:
        bar = styled("▌ ", fg="blue")
        yield bar + line(why_text.byline(story, shorten), fg="blue")
        yield from prose(story.prompt or "(No prompt was recorded.)", bar, bold=True)
    else:
        yield from prose(why_text.UNKNOWN, "")
    yield ""
    for label, parts in why_text.sections(story, shorten):
        yield from _section(label, parts)


def _section(label: str, parts: list[Part]) -> Iterator[str]:
    width = max(20, min(output.size().columns, 110) - _LABEL - 1)
    for kind, text in parts:
        if kind == "diff":
            colour = "green" if text[0] == "+" else "red"
            rows = [line(output.clipped(text.expandtabs(4), width), fg=colour)]
        else:
            wrapped = (
                r for part in text.split("\n") for r in wrap(part, width, break_on_hyphens=False)
            )
            rows = [line(row, dim=True) if kind == "aside" else line(row) for row in wrapped]
        for row in rows:
            yield styled(label.ljust(_LABEL), fg="cyan") + row
            label = ""
