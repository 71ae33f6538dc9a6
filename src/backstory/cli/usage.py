"""`usage`."""

import re
import sys
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from textwrap import wrap

import click
from msgspec.structs import asdict

from backstory.cli import options, output
from backstory.cli.output import line, styled
from backstory.index.catalogue import Filters
from backstory.model.display import counted, inert, rounded
from backstory.model.errors import BadUsage
from backstory.model.names import words_in
from backstory.services import scoping
from backstory.services.project import Project
from backstory.services.usage import usage
from backstory.services.usage.usage import DIMENSIONS, Figures, Report
from backstory.services.usage.usage_text import BY_TEAM, ESTIMATE, cost, gaps

_ALIASES = {"person": "actor", "user": "actor", "repo": "project", "repository": "project"}
_FIGURES = ("Calls", "Input", "Output", "Cache read", "Cache write", "Cache", "Tokens", "Cost")
# The first of these that leaves room for the bars is shown.
_LAYOUTS = (
    ("Calls", "Input", "Output", "Cache read", "Cache write", "Tokens", "Cost"),
    ("Calls", "Input", "Output", "Cache", "Tokens", "Cost"),
    ("Calls", "Tokens", "Cost"),
    ("Tokens", "Cost"),
)
# Some locales begin a new cell at a semicolon.
_FORMULA = r'(^|;)(?=[ "]*[-=+@＝＋－＠])'
_BAR = (12, 40)
_NARROWEST = 11
_EIGHTHS = " ▏▎▍▌▋▊▉"


def _dimensions(_ctx: click.Context, _param: click.Parameter, typed: tuple[str, ...]) -> list[str]:
    names = list(dict.fromkeys(_ALIASES.get(word, word) for word in words_in(*typed)))
    if not set(names) <= set(DIMENSIONS):
        raise click.BadParameter(f"choose from {', '.join(DIMENSIONS)}.")
    return names or ["day"]


@options.command("usage")
@click.option(
    "--by",
    metavar="WHAT",
    multiple=True,
    callback=_dimensions,
    help=f"One or more of {', '.join(DIMENSIONS)}. The default is day.",
)
@options.filters
@options.team
@options.limit(0)
@click.option("--csv", "as_csv", is_flag=True, help="Print the rows as CSV.")
def usage_command(
    by: list[str],
    actor: str | None,
    agent: str | None,
    file: str | None,
    since: datetime | None,
    until: datetime | None,
    teams: tuple[str, ...],
    limit: int,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Show the tokens that were used, and their estimated cost."""
    if as_csv and as_json:
        raise BadUsage("--csv and --json ask for two different things.", hint="Choose one.")
    if since and until and since >= until:
        raise BadUsage("--since is not before --until.", hint="Swap them, or leave one out.")
    scope = scoping.for_person(Path.cwd(), teams)
    report = usage.report(scope, by, Filters(actor, agent, file, since=since, until=until))
    more = max(0, len(report.rows) - limit) if limit else 0
    if more:
        report.rows = report.rows[more:] if set(by) & set(usage.PERIODS) else report.rows[:limit]
    projects = sorted({project.id for project in scope})
    rows = (dict(zip(by, r.labels, strict=True)) | asdict(r.figures) for r in report.rows)
    if as_json:
        output.report(report, rows=list(rows), more=more, by=by, projects=projects, note=ESTIMATE)
    elif as_csv:
        import csv

        sheet = csv.writer(sys.stdout)
        with output.writing(sys.stdout):
            sheet.writerow([*by, *Figures.__struct_fields__])
            sheet.writerows(map(_cell, row.values()) for row in rows)
    elif report.rows or report.injected_tokens:
        output.page([*_table(report, by, scope), "", *_notes(report, by, projects, more)])
    else:
        output.say(line(f"No usage matches in {', '.join(projects) or 'these teams'}."))


def _cell(value: object) -> object:
    """A spreadsheet would run text that looks like a formula."""
    if isinstance(value, float):
        return f"{value:.6f}"
    if not isinstance(value, str):
        return value
    return re.sub(_FORMULA, r"\1'", " ".join(inert(value).split()))


def _figure_cells(f: Figures) -> list[str]:
    cache = (f.cache_read or 0) + (f.cache_write or 0)
    counts = (f.input, f.output, f.cache_read, f.cache_write, cache, f.tokens)
    if f.input is None:
        return ["?"] * (1 + len(counts)) + ["unknown"]
    return [f"{f.calls:,}", *(rounded(count or 0) for count in counts), cost(f)]


def _names(report: Report, by: Sequence[str], scope: Sequence[Project]) -> list[list[str]]:
    names = [[label or "(none)" for label in row.labels] for row in report.rows]
    if "session" in by:
        from backstory.services.browsing.sessions import short_id

        column = by.index("session")
        titles = usage.titles(scope, {row[column] for row in names})
        for row in names:
            if (id_ := row[column]) in titles:
                row[column] = f"{short_id(scope, id_)} {titles[id_]}"
    return names


def _table(report: Report, by: Sequence[str], scope: Sequence[Project]) -> Iterator[str]:
    from rich.cells import cell_len

    headings, blank = [*map(str.title, by), *_FIGURES], [""] * (len(by) - 1)
    named = zip(_names(report, by, scope), report.rows, strict=True)
    rows = [[*map(line, names), *_figure_cells(row.figures)] for names, row in named]
    rows.append(["Total", *blank, *_figure_cells(report.total)])
    if report.own.calls or report.own.unrecorded:
        rows.append(["  our calls", *blank, *_figure_cells(report.own)])
    if injected := report.injected_tokens:
        estimate = f"~{rounded(injected)}"
        rows.append(["  injected", *blank, "", estimate, "", "", "", "", estimate, ""])
    needs = {h: max(cell_len(r[i]) for r in [headings, *rows]) for i, h in enumerate(headings)}

    columns = output.size().columns

    def room() -> int:
        return columns - sum(width + 2 for width in widths.values())

    for layout in _LAYOUTS:
        widths = {h: min(needs[h], columns) for h in (*headings[: len(by)], *layout)}
        if room() >= _BAR[0]:
            break
    for _ in range(_BAR[0] - room()):
        widest = max(headings[: len(by)], key=widths.__getitem__)
        widths[widest] -= widths[widest] > _NARROWEST

    def laid_out(row: Sequence[str]) -> str:
        cells = []
        for heading, width in widths.items():
            text = output.clipped(row[headings.index(heading)], width)
            gap = " " * (width - cell_len(text))
            cells.append(gap + text if heading in _FIGURES else text + gap)
        return "  ".join(cells)

    yield styled(laid_out(headings), dim=True)
    for row, bar in zip(rows, _bars(report, min(room(), _BAR[1])), strict=False):
        yield f"{laid_out(row)}  {styled(bar, fg='cyan')}".rstrip()
    total, *parts = rows[len(report.rows) :]
    yield styled(laid_out(total), bold=True)
    yield from (styled(laid_out(part).rstrip(), dim=True) for part in parts)


def _bars(report: Report, width: int) -> Iterator[str]:
    """Of cost, or of tokens if nothing has a price."""
    priced = report.total.cost_usd
    values = [(r.figures.cost_usd or 0) if priced else r.figures.tokens for r in report.rows]
    most = max(values, default=0)
    for value in values:
        full, part = divmod(max(1, round(8 * width * value / most)) if value else 0, 8)
        yield ("█" * full + _EIGHTHS[part]).rstrip()


def _notes(report: Report, by: Sequence[str], projects: list[str], more: int) -> Iterator[str]:
    where = ", ".join(projects) if len(projects) < 6 else counted(len(projects), "project")
    notes = [f"In {where}. {ESTIMATE}"]
    if more:
        notes.append(f"The total includes {counted(more, 'more row')}.")
    if "team" in by:
        notes.append(BY_TEAM)
    if "session" in by and not all(row.labels[by.index("session")] for row in report.rows):
        notes.append("Session (none) is private sessions, the proxy and our own calls.")
    for note in notes + gaps(report):
        yield from (
            styled(part, dim=True)
            for part in wrap(line(note), output.size().columns, break_on_hyphens=False)
        )
