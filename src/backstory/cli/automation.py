"""`sync setup`, `watch` and `uninstall`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from backstory.cli import options, output
from backstory.cli.output import line
from backstory.cli.sharing import automation_fields, show_pull
from backstory.model.errors import BackstoryError, Busy
from backstory.services import background
from backstory.services.project import all_projects, project_at
from backstory.services.setup import installing
from backstory.services.setup.installing import Hook
from backstory.services.sharing import automation, links, syncing
from backstory.services.sharing.sync_wording import auto_push_question


def _switch(flag: str, name: str, help_text: str) -> Callable[[options.F], options.F]:
    return click.option(f"--{flag}/--no-{flag}", name, default=None, help=help_text)


@options.command("sync setup", catches_up=False)
@_switch("session-start", "session_start", "Sync when an agent's session starts.")
@_switch("agent-complete", "agent_complete", "Capture each turn as it ends.")
@_switch("post-commit", "git_post_commit", "Sync after `git commit`.")
@_switch("pre-push", "git_pre_push", "Sync at `git push`.")
@_switch("inject", "inject_knowledge", "Tell agents what the team has learned.")
@_switch("auto-pull", "auto_pull_on_sync", "Let `sync` and the hooks pull.")
@_switch("pull-on-open", "auto_warm_tui_on_open", "Pull when the terminal interface opens.")
@_switch("auto-push", "auto_push", "Push to the linked remotes without asking. Off by default.")
@click.option(
    "--cooldown",
    "remote_pull_cooldown_sec",
    type=click.IntRange(0, 10**9),
    metavar="SECONDS",
    help="The least time between automatic pulls. The default is 600.",
)
@options.yes
def sync_setup_command(yes: bool, as_json: bool, **switches: Any) -> None:
    """Install the hooks for this repository, and choose what they do."""
    project = project_at(Path.cwd())
    if switches["auto_push"] and (linked := links.of(project)):
        output.confirm(auto_push_question(links.labels(linked)), yes)
    installing.set_switches(project, enabled=True, **switches)
    hooks, status = installing.install(project), syncing.status(project)
    if as_json:
        output.report(hooks=hooks, automation=status.automation, auto_push=status.auto_push)
        return
    output.say("\n".join(output.field_lines(automation_fields(status))) + "\n")
    show_hooks(hooks)


def show_hooks(hooks: list[Hook]) -> None:
    if labels := [hook.label for hook in hooks if hook.installed]:
        output.say(line(f"Hooks are installed for {', '.join(labels)}."))
    for hook in (hook for hook in hooks if hook.problem):
        if hook.installed and not hook.present:
            output.say(line(f"If you use {hook.label}: {hook.hint}", dim=True))
        else:
            output.warn(f"{hook.problem} {hook.hint}")


@options.command("watch", reports=False)
@click.option("--all", "everywhere", is_flag=True, help="Every set-up repository.")
@click.option(
    "--interval",
    type=click.FloatRange(0.1, 86_400),
    default=3,
    metavar="SECONDS",
    help="How often to look. The default is 3.",
)
def watch_command(everywhere: bool, interval: float) -> None:
    """Keep capturing and pulling, for agents without hooks."""
    from backstory.cli.importing import show_import

    here = None if everywhere else project_at(Path.cwd())
    output.say("Watching for new turns. Ctrl-C stops.", error=True)
    said: set[str] = set()
    try:
        while output.is_read():
            for project in [here] if here else all_projects():
                try:
                    synced = automation.sync(project, automation.WATCH)
                except Busy:
                    continue
                except BackstoryError as error:
                    if error.message not in said:
                        output.warn(error.with_hint)
                    said.add(error.message)
                    continue
                if synced.imported.events:
                    show_import(synced.imported, f"{project.root}: " * everywhere)
                if synced.pulled:
                    show_pull(synced.pulled, quiet=True)
                if synced.imported.events or synced.pulled:
                    background.wake()
            time.sleep(interval)
    except KeyboardInterrupt:
        return


@options.command("uninstall")
@click.option("--all", "everywhere", is_flag=True, help="From every repository.")
@click.option("--yes", "-y", is_flag=True, hidden=True, expose_value=False)
def uninstall_command(everywhere: bool, as_json: bool) -> int:
    """Remove the hooks, and keep the history.

    The agents' hooks and MCP entries serve all your repositories, and go with the last one.
    """
    removed = installing.uninstall(None if everywhere else project_at(Path.cwd()))
    if as_json:
        output.report(removed)
        return int(bool(removed.problems))
    for name in (*removed.changed, *(f"{agent}'s MCP servers" for agent in removed.mcp)):
        output.say(line(f"Removed from {name}"))
    for problem in removed.problems:
        output.warn(problem)
    if removed.still_used_by:
        others = ", ".join(removed.still_used_by)
        output.say(line(f"The agents' hooks stay for {others}; `--all` removes them."))
    output.say("The history stays. `backstory sync setup` puts the hooks back.")
    return int(bool(removed.problems))
