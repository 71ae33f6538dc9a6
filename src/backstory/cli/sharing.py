"""`sync`, `pull` and `push`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from backstory.cli import bars, options, output
from backstory.cli.output import Field, line, styled
from backstory.cli.pending import after_change
from backstory.model.display import counted, stamp
from backstory.model.errors import BadUsage
from backstory.services import errands, pulling
from backstory.services import sync_wording as wording
from backstory.services.project import Project, all_projects, project_at
from backstory.services.pulling import Pulled
from backstory.system import wire

if TYPE_CHECKING:
    from backstory.services.outbox import Preview
    from backstory.services.syncing import SyncStatus


@options.command("sync", catches_up=False)
@click.argument("action", type=click.Choice(["status", "commit", "pull", "push"]), required=False)
@click.option(
    "--repo",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Only this checkout.",
)
@click.option("--push", is_flag=True, help="The same as `backstory push`.")
@click.option(
    "--trigger", metavar="NAME", help="For automation: if busy, queue it and do not wait."
)
@options.yes
def sync_command(
    action: str | None, repo: Path | None, push: bool, trigger: str | None, yes: bool, as_json: bool
) -> int:
    """Capture, pull, and show what waits to be pushed.

    `sync status` shows what waits in every checkout, and `sync commit` captures in each. Neither
    uses the network. `sync setup` installs the hooks that do all this for you.
    """
    from backstory.cli.importing import show_import
    from backstory.cli.teams import show_clones
    from backstory.services import automation, importing, syncing

    if (push and action not in (None, "push")) or (trigger is not None and (push or action)):
        raise BadUsage("Those ask for two different things.", hint="See `backstory sync --help`.")
    if action in ("status", "commit"):
        projects = [project_at(repo)] if repo else all_projects()
        if action == "commit":
            with bars.progress() as progress:
                importing.import_sessions(projects, progress=progress)
        statuses = [syncing.status(project) for project in projects]
        if as_json:
            output.report(checkouts=statuses)
        else:
            output.say("\n\n".join(map(_status_text, statuses)) or "No repository is set up.")
        return 0
    project = project_at(repo or Path.cwd())
    if push or action == "push":
        return _push(project, yes, as_json)
    if action == "pull":
        return _pull(project, as_json)
    if trigger is not None:
        done = automation.trigger(project, trigger[:40] or "hook")
        wire.wake(wire.CHANGED if done else wire.TRIGGERED)
        if as_json:
            output.report(done, pending=done is None)
        return 0
    with bars.progress() as progress:
        synced, clones = errands.sync(project, progress)
    after_change(project)
    status = syncing.status(project)
    if as_json:
        output.report(synced, clones=clones, status=status)
        return 0
    show_import(synced.imported)
    if synced.pulled:
        show_pull(synced.pulled)
    if synced.pushed:
        output.say(wording.AUTO_PUSHED)
    show_clones(clones)
    output.say("\n" + _status_text(status))
    return 0


@options.command("pull", catches_up=False)
def pull_command(as_json: bool) -> int:
    """Get your teammates' sessions and knowledge."""
    return _pull(project_at(Path.cwd()), as_json)


@options.command("push", catches_up=False)
@options.yes
def push_command(yes: bool, as_json: bool) -> int:
    """Show what would leave this machine, ask, and send exactly that."""
    return _push(project_at(Path.cwd()), yes, as_json)


@click.command("merge-driver")
@click.argument("sides", nargs=2, type=click.Path(exists=True, path_type=Path))
@click.argument("path")
def merge_driver_command(sides: tuple[Path, Path], path: str) -> None:
    """Git runs this in the store, to merge two versions of PATH into the first."""
    from backstory.services.merging import merge_files

    merge_files(project_at(Path.cwd()), *sides, path)


def _pull(project: Project, as_json: bool) -> int:
    with bars.progress() as progress:
        pulled = pulling.pull(project, progress)
    after_change(project)
    if as_json:
        output.report(pulled)
    else:
        show_pull(pulled)
    return 0


def _push(project: Project, yes: bool, as_json: bool) -> int:
    from backstory.services import linking, pushing

    while True:
        try:
            with bars.progress() as progress:
                plan = errands.plan_push(project, progress)
            break
        except linking.Unverified as doubt:
            output.resolve(doubt)
            linking.vouch(project)
    if not as_json:
        show_pull(plan.pulled, quiet=True)
    if not plan.is_empty:
        if not (as_json and yes):
            shown = [styled(f"To {plan.remote}", bold=True), *_preview_lines(plan.preview)]
            shown += [f"  {wording.REWRITES}"] * plan.rewrites
            output.say("\n".join(shown), error=as_json)
        output.confirm("Push this?", yes)
    with bars.progress() as progress:
        pushed = pushing.push(project, plan, progress)
    after_change(project)
    if as_json:
        output.report(pushed, remote=plan.remote, pushed=plan.preview, pulled=plan.pulled)
    else:
        output.say("Pushed." if pushed.commit else "Nothing to push.")
    if pushed.rewrite_refused is not None:
        output.warn(f"{wording.STILL_HELD} {pushed.rewrite_refused}")
        output.say(wording.IF_REFUSED, error=True)
    return 0


def show_pull(pulled: Pulled, quiet: bool = False) -> None:
    for news in wording.pull_news(pulled) or [wording.NOTHING_PULLED] * (not quiet):
        output.say(line(news))
    for warning in wording.pull_warnings(pulled):
        output.warn(line(warning))


def _preview_lines(preview: "Preview") -> Iterator[str]:
    if rows := wording.preview_rows(preview):
        yield from list(output.table(("", "", ""), rows, indent="  "))[1:]
    yield from (f"  {line(text)}" for text in wording.preview_totals(preview))


def automation_fields(status: "SyncStatus") -> list[Field]:
    chosen = status.automation
    if not chosen.enabled:
        return [("Auto-sync", "disabled", "`backstory sync setup` installs the hooks")]
    switches = {
        "post-commit": chosen.git_post_commit,
        "agent-complete": chosen.agent_complete,
        "pre-push": chosen.git_pre_push,
        "session-start": chosen.session_start,
        "inject": chosen.inject_knowledge,
        "auto-pull": chosen.auto_pull_on_sync,
        "auto-push": status.auto_push,
    }
    listed = ", ".join(f"{name}:{'on' if on else 'off'}" for name, on in switches.items())
    return [("Auto-sync", f"enabled ({listed}), cooldown={chosen.remote_pull_cooldown_sec}s", "")]


def sync_fields(status: "SyncStatus") -> list[Field]:
    fields: list[Field] = []
    if status.shares == "knowledge":
        fields.append(("Shares", "knowledge only", ""))
    if status.private_sessions:
        fields.append(("Private", counted(status.private_sessions, "session"), ""))
    if status.waiting is not None:
        fields.append(
            (
                "To push",
                wording.summary(status.waiting),
                "run `backstory push`" if status.waiting else "",
            )
        )
        for label, moment in (("Pulled", status.last_pull), ("Pushed", status.last_push)):
            fields.append((label, stamp(moment) if moment else "never", ""))
    if status.last_error:
        fields.append(("Failed", status.last_error, ""))
    if status.pending_triggers:
        fields.append(("Queued", ", ".join(status.pending_triggers), "`backstory sync` runs them"))
    if status.remote_holds_forgotten:
        fields.append(("Forgotten", "but still in the remote's history", "run `backstory push`"))
    if status.not_yet_purged:
        fields.append(
            ("Unconfirmed", ", ".join(status.not_yet_purged), "may hold what was forgotten")
        )
    return fields + [
        ("Set aside", wording.set_aside_text(session), "") for session in status.set_aside
    ]


def _status_text(status: "SyncStatus") -> str:
    fields: list[Field] = [("Remote", status.remote or "none", ""), *sync_fields(status)]
    if status.problems:
        fields.append(("Problems", counted(len(status.problems), "file"), "see `backstory doctor`"))
    heading = f"{line(status.project, bold=True)}  {line(status.root, dim=True)}"
    return "\n".join([heading, *output.field_lines(fields)])
