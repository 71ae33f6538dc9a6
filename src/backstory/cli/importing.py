"""`import` and `index`."""

from pathlib import Path

import click

from backstory.agents import plugins
from backstory.cli import bars, options, output
from backstory.cli.pending import after_change
from backstory.model.display import counted
from backstory.model.errors import BackstoryError, BadUsage, ModelUnavailable, NotSetUp
from backstory.services import background
from backstory.services.capturing import importing
from backstory.services.capturing.importing import Imported
from backstory.services.project import all_projects, project_at

_MOST_WARNINGS = 10


@options.command("import")
@click.argument(
    "paths",
    nargs=-1,
)
@click.option("--all", "everywhere", is_flag=True, help="Import for every set-up repository.")
@click.option("--full", is_flag=True, help="Read every transcript again. Nothing is doubled.")
def import_command(paths: tuple[str, ...], everywhere: bool, full: bool, as_json: bool) -> None:
    """Capture this repository's new agent sessions.

    Given transcript files or folders, takes them into this repository wherever they ran. It also
    reads the files of Codaph, SpecStory and `coding`, and the address of an `X-history` remote.
    """
    if paths and everywhere:
        raise BadUsage("Paths go into one repository, so --all does not apply.", "Leave out --all.")
    projects = all_projects() if everywhere else [project_at(Path.cwd())]
    if not projects:
        raise NotSetUp("No repository is set up.", hint="Run `backstory init` in one.")
    if paths or full or plugins.may_exist() or any(p.store.lock.is_taken() for p in projects):
        background.not_in_worker()
    remotes = list(filter(importing.is_remote, paths))
    with bars.progress() as progress:
        if paths:
            named = [Path(path).expanduser().absolute() for path in paths if path not in remotes]
            reports = [importing.import_files(projects[0], named, progress)]
            for remote in remotes:
                from backstory.services.switching import former_remote

                former_remote.read(projects[0], reports[0], remote, full, progress)
        else:
            reports = importing.import_sessions(projects, full, progress)
    for project in projects:
        after_change(project)
    if paths and not remotes and not reports[0].transcripts:
        causes = "; ".join(f"{p.path} {p.message}" for p in reports[0].problems[:3])
        raise BackstoryError(
            f"Nothing was imported: {causes or 'there is no transcript there'}.",
            hint="Give an agent's session file, export or database, or a folder of them.",
        )
    if as_json:
        output.report(imported=reports)
        return
    for report in reports:
        show_import(report, f"{report.root}: " if everywhere else "")


def show_import(report: Imported, prefix: str = "", nothing: str = "Nothing new.") -> None:
    for problem in report.problems[:_MOST_WARNINGS]:
        output.warn(f"{problem.path}: {problem.message}")
    if (more := len(report.problems) - _MOST_WARNINGS) > 0:
        output.warn(f"{counted(more, 'more file')} had problems; --json names them.")
    parts = [nothing]
    if report.events:
        parts = [
            f"Imported {counted(report.events, 'event')} in {counted(report.sessions, 'session')}."
        ]
    if report.knowledge or report.usage_days:
        copied = {"knowledge record": report.knowledge, "day": report.usage_days}
        named = (counted(number, noun) for noun, number in copied.items() if number)
        usage = " of usage" if report.usage_days else ""
        parts = [*parts[: bool(report.events)], f"Copied {' and '.join(named)}{usage}."]
    if report.knowledge:
        parts.append("`coding`'s observations and digests are not pushed.")
    if report.kept_local:
        parts.append(
            f"Others' work in {counted(report.kept_local, 'session')} stays on this machine."
        )
    if report.redactions:
        parts.append(f"Redacted {counted(report.redactions, 'secret')}.")
    if report.unknown_records:
        parts.append(f"Skipped {counted(report.unknown_records, 'record')} of unknown type.")
    if report.restored_files:
        parts.append(f"Restored {counted(report.restored_files, 'file')} from the backup.")
    output.say(output.line(prefix + " ".join(parts)))


@options.command("index")
@click.option("--rebuild", is_flag=True, help="Build it again from the store's files.")
@options.team
def index_command(rebuild: bool, teams: tuple[str, ...], as_json: bool) -> None:
    """Finish indexing and embedding now, in the foreground."""
    from backstory.services import scoping
    from backstory.services.searching import embedding
    from backstory.services.setup import health

    scope, embedded, note = scoping.for_person(Path.cwd(), teams), 0, None
    with bars.progress() as progress:
        events = sum(health.reindex(project, rebuild, progress) for project in scope)
        background.learn(*scope, progress=progress)
        try:
            for project in (*scope, *scoping.for_agent(Path.cwd())[1:]):
                embedded += embedding.catch_up(project, progress)
        except ModelUnavailable as error:
            note = f"Search stays by keyword. {error.with_hint}"
    if as_json:
        output.report(events=events, embedded=embedded, note=note)
        return
    output.say(
        f"The index has {counted(events, 'event')}. Embedded {counted(embedded, 'new passage')}."
    )
    if note:
        output.warn(note)
