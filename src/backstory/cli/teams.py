"""`teams`."""

from collections.abc import Iterator
from pathlib import Path

import click

from backstory.cli import bars, options, output
from backstory.cli.output import line, styled
from backstory.services import background
from backstory.services.sharing.sync_wording import clone_news
from backstory.services.teams import clones, team_editing, teams
from backstory.services.teams.clones import Clone
from backstory.services.teams.teams import Member


@click.group("teams", invoke_without_command=True)
@options.cwd
@options.as_json
@click.pass_context
def teams_command(ctx: click.Context, as_json: bool) -> None:
    """Group repositories, so that their agents learn from each other. Alone, it lists the teams."""
    if ctx.invoked_subcommand is None:
        _show_teams(as_json)
    elif as_json:
        raise click.UsageError(f"--json goes after `{ctx.invoked_subcommand}`.")


def _member_lines(members: list[Member]) -> Iterator[str]:
    for member in members:
        yield f"  {line(member.project)}  {line(f'{member.place} ({member.why})', dim=True)}"
    if not members:
        yield "  nothing"


def _show_teams(as_json: bool) -> None:
    views, active = teams.overview()
    if as_json:
        output.report(teams=views, active=active)
        return
    for view in views:
        facts = [view.label] * (view.label != view.id) + [view.kind] + ["active"] * view.active
        output.say(f"{line(view.id, bold=True)}  {line(', '.join(facts), dim=True)}")
        output.say("\n".join(_member_lines(view.projects)))
        for place in view.missing:
            output.say(line(f"  {place} (not here: needs `init` or `teams sync`)", fg="yellow"))
    if not views:
        output.say("There are no teams. Make one with: backstory teams add NAME PATH...")


@options.command("list")
def list_(as_json: bool) -> None:
    """List the teams and their repositories."""
    _show_teams(as_json)


@options.command("add")
@click.argument("name")
@click.argument("repos", nargs=-1)
@click.option(
    "--include", metavar="GLOB", multiple=True, help="Checkouts whose folder is named like this."
)
@click.option("--label", help="A name to show.")
@click.option("--kind", type=click.Choice(["team", "project"]))
def add(
    name: str,
    repos: tuple[str, ...],
    include: tuple[str, ...],
    label: str | None,
    kind: str | None,
    as_json: bool,
) -> None:
    """Make a team, or add checkouts and history remotes to one."""
    team_editing.add(Path.cwd(), name, repos, include, label, kind)
    _show_teams(as_json)


@options.command("remove")
@click.argument("name")
@click.argument("repos", nargs=-1)
def remove(name: str, repos: tuple[str, ...], as_json: bool) -> None:
    """Remove repositories or globs from a team, or the whole team."""
    team_editing.remove(Path.cwd(), name, repos)
    _show_teams(as_json)


@options.command("use")
@click.argument("names", nargs=-1)
def use(names: tuple[str, ...], as_json: bool) -> None:
    """Choose what you see outside a repository; no name is all.

    It never changes what an agent is told.
    """
    team_editing.use(names)
    _show_teams(as_json)


@options.command("discover")
def discover(as_json: bool) -> None:
    """Find the repositories on this machine that hold agent history."""
    found = teams.discover()
    if as_json:
        output.report(repositories=found)
    elif found:
        rows = [(r.project or "(not set up)", ", ".join(r.teams), r.path) for r in found]
        output.page(output.table(("PROJECT", "TEAMS", "PATH"), rows))
    else:
        output.say("None found. `discovery` in teams.yaml says where to look.")


@options.command("sync")
def sync(as_json: bool) -> int:
    """Clone or pull the teams' remotes that are not checked out here."""
    with bars.progress() as progress:
        pulled = clones.sync(progress)
    background.wake()
    if as_json:
        output.report(clones=pulled)
    else:
        show_clones(pulled)
        if not pulled:
            output.say("No team lists a remote that is not checked out here.")
    return int(any(clone.error for clone in pulled))


def show_clones(pulled: list[Clone]) -> None:
    for clone in pulled:
        if clone.error:
            output.warn(clone.error)
        else:
            output.say(line(clone_news(clone)))


@options.command("explain")
def explain(as_json: bool) -> None:
    """Say what can be seen from this folder, and why."""
    found = teams.explain(Path.cwd())
    if as_json:
        output.report(found)
        return
    if found.project:
        output.say(line(f"This is {found.project}, in {', '.join(found.teams) or 'no team'}."))
    else:
        output.say("This folder is not in a repository that is set up.")
    for title, members in (
        ("An agent here sees", found.agent),
        ("Your commands show, without --team", found.person),
    ):
        output.say("\n".join(["", styled(title, bold=True), *_member_lines(members)]))


for _command in (list_, add, remove, use, discover, sync, explain):
    teams_command.add_command(_command)
