"""`mubit query`, `mubit snapshot` and `mubit backfill`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from backstory.cli import options, output
from backstory.cli.output import line, styled
from backstory.model.display import NO_ANSWER, stamp
from backstory.model.mubit import mubit_wire as wire
from backstory.model.names import short_session
from backstory.model.sessions import one_line
from backstory.services.project import project_at

if TYPE_CHECKING:
    from backstory.services.mubit.mubit_queries import Queried, Snapshot

_run = click.option("--run", "run_id", metavar="ID", help="One of this project's runs.")


@click.group("mubit")
@options.cwd
def mubit_command() -> None:
    """Ask the linked Mubit service or hub directly."""


@options.command("query")
@click.argument("question", nargs=-1, required=True)
@_run
@click.option("--session", metavar="ID", help="Only this session.")
@click.option(
    "--limit", "-n", type=click.IntRange(1, 100), default=8, metavar="N", help="The default is 8."
)
@click.option(
    "--mode",
    type=click.Choice([wire.DIRECT, wire.ROUTED]),
    default=wire.DIRECT,
    help="The second has Mubit's language model choose where to look.",
)
@click.option(
    "--lane",
    type=click.Choice([wire.LANE, "hdql_query"]),
    expose_value=False,
    help="Mubit has only the first now, so both mean it.",
)
def query(
    question: tuple[str, ...],
    run_id: str | None,
    session: str | None,
    limit: int,
    mode: str,
    as_json: bool,
) -> None:
    """Search there, with no pull. The question leaves this machine."""
    from backstory.services.mubit import mubit_queries

    project = project_at(Path.cwd())
    found = mubit_queries.query(project, " ".join(question), run_id, session, limit, mode)
    if as_json:
        output.report(found)
    else:
        output.page(_query_lines(found))


@options.command("snapshot")
@_run
@options.timeline_limit
@click.option("--refresh", is_flag=True, help="Have it write its summary again.")
def snapshot(run_id: str | None, timeline_limit: int | None, refresh: bool, as_json: bool) -> None:
    """Show a run's summary and its latest events."""
    from backstory.services.mubit import mubit_queries

    found = mubit_queries.snapshot(project_at(Path.cwd()), run_id, timeline_limit or 500, refresh)
    if as_json:
        output.report(found)
    else:
        output.page(_snapshot_lines(found))


@options.command("backfill", catches_up=False)
@options.yes
def backfill(yes: bool, as_json: bool) -> int:
    """Read all that it holds, and push whatever of yours it lacks."""
    from backstory.cli.sharing import push_to
    from backstory.services.mubit import mubit_linking

    project = project_at(Path.cwd())
    return push_to(project, yes, as_json, [mubit_linking.doubted(project)])


for command in (query, snapshot, backfill):
    mubit_command.add_command(command)


def _query_lines(found: "Queried") -> Iterator[str]:
    from backstory.cli.transcript_view import prose

    if found.answer:
        yield from prose(found.answer, "")
        yield ""
    elif not found.evidence:
        yield NO_ANSWER
    for number, it in enumerate(found.evidence, 1):
        source = it.kind + f" in session {short_session(it.session or '')}" * bool(it.session)
        facts = ", ".join(filter(None, [it.actor, stamp(it.ts)[:10] if it.ts else "", source]))
        yield f"{styled(f'[{number}]', fg='yellow')} {line(facts, dim=True)}"
        yield from prose(one_line(it.text, 400), "    ")
        yield ""


def _snapshot_lines(found: "Snapshot") -> Iterator[str]:
    yield line(found.run_id, bold=True)
    summary = found.snapshot
    lists = {
        "Summary": [summary.summary] * bool(summary.summary),
        "Facts": summary.facts,
        "Progress": summary.progress,
        "Blockers": summary.blockers,
        "Doubts": summary.uncertainties,
        "Next": summary.next_actions,
    }
    rows = [(label * (not n), text, "") for label in lists for n, text in enumerate(lists[label])]
    yield from output.field_lines(rows) if rows else ()
    yield ""
    events = [
        (
            stamp(it.ts) if it.ts else "",
            it.actor,
            short_session(it.session or ""),
            it.kind,
            one_line(it.text),
        )
        for it in found.timeline
    ]
    if events:
        yield from output.table(
            ("WHEN", "ACTOR", "SESSION", "KIND", "TEXT"), events, (), ["SESSION"]
        )
    else:
        yield "Its timeline is empty." if found.timeline_available else "It gave no timeline."
