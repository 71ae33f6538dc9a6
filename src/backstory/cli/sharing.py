"""`sync`, `pull` and `push`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING

import click

from backstory.cli import bars, doubts, options, output
from backstory.cli.output import Field, line, styled
from backstory.cli.pending import after_change
from backstory.model.display import counted, stamp
from backstory.model.errors import BadUsage
from backstory.services.project import Project, all_projects, project_at
from backstory.services.sharing import errands, sharing
from backstory.services.sharing import sync_wording as wording
from backstory.services.sharing.links import Link, Reach
from backstory.services.sharing.pulling import Pulled
from backstory.system import wire

if TYPE_CHECKING:
    from backstory.services.sharing.outbox import Preview
    from backstory.services.sharing.syncing import SyncStatus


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

    `sync status` shows what waits in every checkout, as `sync` does outside one, and `sync commit`
    captures in each. Neither uses the network. `sync setup` installs hooks that do all this.
    """
    from backstory.cli.importing import show_import
    from backstory.cli.teams import show_clones
    from backstory.services import scoping
    from backstory.services.capturing import importing
    from backstory.services.sharing import automation, syncing

    if (push and action not in (None, "push")) or (trigger is not None and (push or action)):
        raise BadUsage("Those ask for two different things.", hint="See `backstory sync --help`.")
    if not (action or repo or push or trigger is not None or scoping.is_in_repository(Path.cwd())):
        action = "status"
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
        return push_to(project, yes, as_json)
    if action == "pull":
        return _pull(project, as_json, Reach())
    if trigger is not None:
        done = automation.trigger(project, trigger[:40] or "hook")
        wire.wake(wire.CHANGED if done else wire.TRIGGERED)
        if as_json:
            output.report(done, pending=done is None)
        return 0
    with bars.progress() as progress:
        synced, clones = errands.sync(project, progress)
    after_change(project)
    status, code = syncing.status(project), int(bool(synced.pulled and synced.pulled.failures))
    if as_json:
        output.report(synced, clones=clones, status=status)
        return code
    show_import(synced.imported)
    if synced.pulled:
        show_pull(synced.pulled)
    if synced.pushed:
        output.say(wording.AUTO_PUSHED)
    show_clones(clones)
    output.say("\n" + _status_text(status))
    return code


@options.command("pull", catches_up=False)
@click.option("--refresh", is_flag=True, help="Read Mubit or the hub again from the start.")
@options.timeline_limit
def pull_command(refresh: bool, timeline_limit: int | None, as_json: bool) -> int:
    """Get your teammates' sessions and knowledge."""
    reach = Reach(refresh=refresh, timeline_limit=timeline_limit)
    return _pull(project_at(Path.cwd()), as_json, reach)


@options.command("push", catches_up=False)
@options.yes
def push_command(yes: bool, as_json: bool) -> int:
    """Show what would leave this machine, ask, and send exactly that."""
    return push_to(project_at(Path.cwd()), yes, as_json)


@click.command("merge-driver")
@click.argument("sides", nargs=2, type=click.Path(exists=True, path_type=Path))
@click.argument("path")
def merge_driver_command(sides: tuple[Path, Path], path: str) -> None:
    """Git runs this in the store, to merge two versions of PATH into the first."""
    from backstory.services.sharing.merging import merge_files

    merge_files(project_at(Path.cwd()), *sides, path)


def _pull(project: Project, as_json: bool, reach: Reach) -> int:
    with bars.progress() as progress:
        pulled = sharing.pull(project, progress, reach)
    after_change(project)
    if as_json:
        output.report(pulled)
    else:
        show_pull(pulled)
    return int(bool(pulled.failures))


def push_to(project: Project, yes: bool, as_json: bool, only: Sequence[Link] = ()) -> int:
    """Exits 1 if any remote failed."""
    from backstory.services.sharing import linking

    plans = doubts.settled(
        lambda progress: errands.plan_push(project, progress, only),
        lambda _: linking.vouch(project),
    )
    if not as_json:
        show_pull(plans.pulled, quiet=True)
    for plan in () if as_json and yes else plans.due:
        shown = [styled(f"To {plan.remote}", bold=True), *_preview_lines(plan.preview)]
        for remark in [wording.REWRITES] * plan.rewrites + plan.notes:
            shown += (f"  {row}" for row in wrap(line(remark), output.size().columns - 3))
        output.say("\n".join(shown), error=as_json)
    if plans.due:
        output.confirm("Push this?", yes)
    with bars.progress() as progress:
        sent = sharing.push(project, plans, progress)
    after_change(project)
    failures = plans.pulled.failures + sent.failures
    if as_json:
        facts = {"remote": plans.remotes, "pushed": plans.preview, "pulled": plans.pulled}
        output.report(sent.pushed, **facts, notes=plans.notes, failures=failures)
    else:
        output.say(line(" ".join(wording.push_news(plans, sent))))
        for failure in sent.failures:
            output.warn(failure)
    if (reason := sent.pushed.rewrite_refused) is not None:
        output.warn(f"{wording.STILL_HELD} {reason}")
        output.say(wording.IF_REFUSED, error=True)
    return int(bool(failures))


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


def mubit_fields(status: "SyncStatus") -> list[Field]:
    """Codaph's names for things are kept where its users would search the output for them."""
    if not (facts := status.mubit):
        return []
    scope = f"Mubit run scope: {facts['runScope']}, repoId: {facts['repoId']}"
    fields = [("Run", facts["runId"], scope)]
    if facts["lastSuccessAt"]:
        counts = (
            f"{facts['receivedTimelineCount']:,} received, {facts['lastImported']:,} imported, "
        )
        counts += f"{facts['lastDeduplicated']:,} known, {facts['lastSkipped']:,} skipped"
        same = facts["consecutiveSameSnapshotCount"]
        fields.append(("Last read", counts, f"unchanged for {counted(same, 'pull')}" * bool(same)))
    return fields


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
