"""`status`, `projects` and `doctor`."""

from pathlib import Path

import click

from backstory.cli import bars, options, output, pending
from backstory.cli.output import Field, field_lines, line, styled
from backstory.cli.sharing import automation_fields, mubit_fields, sync_fields
from backstory.model.display import counted, stamp
from backstory.services.project import project_at
from backstory.services.setup import health
from backstory.services.sharing import syncing


def identity_fields(status: health.Status) -> list[Field]:
    return [
        ("Project", status.project, f"from {status.project_source}"),
        ("Actor", status.actor, f"from {status.actor_source}"),
        ("Store", status.store, ""),
        (
            "Remote",
            status.sync.remote or "none",
            "" if status.sync.remote else "history stays here",
        ),
        *mubit_fields(status.sync),
    ]


@options.command("status", catches_up=False)
@click.option("--line", "one_line", is_flag=True, help="One line, for a prompt or a status bar.")
def status_command(one_line: bool, as_json: bool) -> None:
    """Show the project, who you are and what is stored."""
    if one_line:
        _show_line(as_json)
        return
    pending.before_command()
    status = health.status(project_at(Path.cwd()))
    if as_json:
        output.report(status)
        return
    agents = ", ".join(f"{agent} {count:,}" for agent, count in status.agents.items())
    fields = [*identity_fields(status), ("Backup", status.backup, "")]
    fields.append(("Sessions", f"{status.sessions:,}", agents))
    if status.last_activity:
        fields.append(("Latest", stamp(status.last_activity), ""))
    searching = {"hybrid": "by meaning and keyword", "keyword": "by keyword"}
    so_far = "embedding in the background" if status.worker else "`backstory index` adds meaning"
    fields.append(
        (
            "Search",
            searching.get(status.search, "by keyword so far"),
            so_far * (status.search == "embedding"),
        )
    )
    fields += [*automation_fields(status.sync), *sync_fields(status.sync)]
    if status.problems:
        fields.append(("Problems", counted(status.problems, "file"), "see `backstory doctor`"))
    output.say("\n".join(field_lines(fields)))


def _show_line(as_json: bool) -> None:
    glance = syncing.at_a_glance(Path.cwd())
    if as_json:
        output.report(glance)
    elif glance:
        parts = [f"{glance.unpushed:,} to push" if glance.unpushed else "nothing to push"]
        parts = (parts if glance.linked else ["local"]) + ["sync failed"] * glance.failed
        parts += ["capture is behind"] * glance.behind
        output.say(line(f"backstory: {', '.join(parts)}"))


@options.command("projects", catches_up=False)
@options.list_verb
@click.option(
    "--former-path",
    type=click.Path(path_type=Path),
    help="Where this checkout was before it was set up. `import` then finds those sessions too.",
)
def projects_command(former_path: Path | None, as_json: bool) -> None:
    """List the repositories that are set up."""
    if former_path:
        from backstory.services.setup.setting_up import add_former_path

        add_former_path(project_at(Path.cwd()), former_path.expanduser())
    projects = health.known_projects()
    if as_json:
        output.report(projects=projects)
    elif not projects:
        output.say("No repository is set up. Run `backstory init` in one.")
    else:
        rows = [
            (p.project, p.actor, p.root + " (moved or deleted)" * (not p.present)) for p in projects
        ]
        output.page(output.table(("PROJECT", "ACTOR", "CHECKOUT"), rows))


@options.command("doctor", catches_up=False)
@click.option("--fix", is_flag=True, help="Repair what can be repaired, then check.")
def doctor_command(fix: bool, as_json: bool) -> int:
    """Check the store, its backup, the index and the hooks."""
    from backstory.services.setup import doctor

    marks = {doctor.OK: ("✓", "green"), doctor.WARNING: ("!", "yellow"), doctor.FAULT: ("✗", "red")}
    with bars.progress() as progress:
        checks = doctor.checks(project_at(Path.cwd()), fix, progress)
    healthy = all(check.state != doctor.FAULT for check in checks)
    if as_json:
        output.report(ok=healthy, checks=checks)
    else:
        for check in checks:
            mark, colour = marks[check.state]
            hint = f"\n  {line(check.hint)}" if check.hint else ""
            output.say(f"{styled(mark, fg=colour)} {line(check.message)}{hint}")
    return 0 if healthy else 1
