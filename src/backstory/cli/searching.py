"""`search`."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from backstory.cli import options, output
from backstory.cli.output import line
from backstory.index.catalogue import Filters
from backstory.model.errors import BadUsage
from backstory.model.events import KNOWLEDGE, SEARCHABLE
from backstory.model.names import short_entity
from backstory.services import background, scoping
from backstory.services.project import Project
from backstory.services.searching import search
from backstory.services.searching.candidates import Hit
from backstory.services.searching.search import Query, Results


@options.command("search")
@click.argument("query", nargs=-1)
@click.option(
    "--by",
    type=click.Choice(["passage", "session"]),
    default="passage",
    help="With `session`, show each session's best passage only.",
)
@options.limit(10)
@options.filters
@click.option(
    "--kind",
    "kinds",
    type=click.Choice((*SEARCHABLE, KNOWLEDGE), False),
    multiple=True,
    help="Only this kind of text; may be repeated.",
)
@click.option("--branch", metavar="NAME", help="Only work done on this branch.")
@click.option("--keyword", is_flag=True, help="Match words only, not meaning.")
@options.team
@click.option("--batch", is_flag=True, help="Read a query a line; print a JSON answer a line.")
def search_command(
    query: tuple[str, ...],
    by: str,
    limit: int,
    keyword: bool,
    teams: tuple[str, ...],
    batch: bool,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Search conversations, commands, diffs and knowledge.

    Ask a plain question, or give identifiers or paths. Words in "double quotes" must appear
    together: backstory search '"connection reset" retry'
    """
    given = " ".join(query)
    if batch == bool(given.strip()):
        raise BadUsage(
            "Give either a query or --batch." if batch else "There is nothing to search for.",
            hint='For example: backstory search "why is the backoff 7 seconds"',
        )
    scope, filters = scoping.for_person(Path.cwd(), teams), Filters(**chosen)
    for text in output.lines_typed() if batch else [given]:
        results = search.search(scope, Query(text, filters, limit, by == "session", keyword))
        if as_json or batch:
            output.report(query=text, hits=results.hits, mode=results.mode, note=results.note)
        else:
            output.page(_result_lines(scope, results, teams))
    background.wake()


def _result_lines(scope: list[Project], results: Results, teams: tuple[str, ...]) -> Iterator[str]:
    from backstory.model.display import stamp
    from backstory.services.browsing.sessions import short_id

    several = len({project.id for project in scope}) > 1
    hint = ""
    for hit in results.hits:
        known = hit.kind == KNOWLEDGE
        name = short_entity(hit.id) if known or not hit.session else short_id(scope, hit.session)
        facts = [stamp(hit.ts), hit.actor, f"{hit.kind} ({hit.title if known else hit.agent})"]
        command = [
            "backstory",
            "kb show" if known else "show",
            name,
            *(f"--team {t}" for t in teams),
        ]
        hint = hint or f"Read one with: {' '.join(command)}"
        facts += [hit.project] * several
        yield f"{line(name, fg='yellow')}  {line('  '.join(facts), dim=True)}"
        yield from _wrapped(hit, output.size().columns - 3)
        yield ""
    yield (
        line(hint, dim=True)
        or "Nothing matches. Try other words, or `backstory sync` for newer sessions."
    )
    if results.note:
        yield line(results.note, dim=True)


def _wrapped(hit: Hit, width: int) -> Iterator[str]:
    from textwrap import wrap

    marked = {i for start, end in hit.matches for i in range(start, end)}
    position = 0
    for row in wrap(hit.snippet, max(width, 20), drop_whitespace=False, break_on_hyphens=False):
        runs = groupby(enumerate(row, position), lambda item: item[0] in marked)
        yield (
            "  "
            + "".join(
                line(
                    "".join(c for _, c in run),
                    **({"fg": "green", "bold": True} if is_match else {}),
                )
                for is_match, run in runs
            ).strip()
        )
        position += len(row)
