"""`init`, `completion` and `purge`."""

import shlex
from pathlib import Path
from typing import Any

import click

from backstory.cli import bars, linking_questions, mubit_questions, options, output, switching
from backstory.cli.automation import show_hooks
from backstory.cli.health import identity_fields
from backstory.cli.importing import show_import
from backstory.cli.output import field_lines, line, styled
from backstory.config import models
from backstory.config.project_file import NAME as PROJECT_FILE
from backstory.model.display import counted
from backstory.model.errors import BadUsage, ModelUnavailable
from backstory.services import background
from backstory.services.capturing import importing
from backstory.services.project import project_at
from backstory.services.searching import search
from backstory.services.setup import health, installing, setting_up
from backstory.services.sharing import linking
from backstory.services.sharing.sync_wording import pull_news
from backstory.services.teams import clones
from backstory.system import wire


@options.command("init", catches_up=False)
@options.yes
@click.option(
    "--no-ask",
    is_flag=True,
    expose_value=False,
    callback=output.stop_asking,
    help="Leave each question for later, as with no terminal.",
)
@click.option("--local", is_flag=True, help="Keep history on this machine.")
@click.option("--remote", metavar="URL", help="Share through this private git repository.")
@click.option(
    "--share",
    type=click.Choice(["sessions", "knowledge"]),
    help="With `knowledge`, no session ever leaves this machine.",
)
@click.option("--project-file", is_flag=True, help="Write .backstory.json, for teammates' `init`.")
@click.option(
    "--auto-sync/--no-auto-sync",
    default=None,
    help="Install hooks, the default, or capture only when you run a command. It is kept.",
)
@click.option("--no-import", is_flag=True, help="Do not import existing sessions now.")
@options.project
@options.actor
@mubit_questions.flags
@mubit_questions.switch
def init_command(
    yes: bool,
    local: bool,
    remote: str | None,
    share: str | None,
    project_file: bool,
    auto_sync: bool | None,
    no_import: bool,
    project_id: str | None,
    actor: str | None,
    as_json: bool,
    **mubit: Any,
) -> None:
    """Set up this repository and import its sessions."""
    if local and remote is not None:
        raise BadUsage("--local and --remote contradict each other.", hint="Give one of them.")
    former = switching.offer_settings(yes, local, ask=not as_json)
    plan = setting_up.plan_init(Path.cwd(), project_id, actor, auto_sync, share)
    if plan.shares_id_with:
        chosen = plan.binding.project
        output.confirm(
            f"The {chosen.source} gives this repository the id {chosen.value}, which the "
            f"unrelated {plan.shares_id_with} has. Treat both as one project?",
            yes=False,
            otherwise="Name the id that you want with --project.",
        )
    with bars.progress() as progress:
        project = setting_up.init(plan, progress)
    hooks = installing.install(project) if project.binding.auto_sync else []
    try:
        # Before importing, so that what the remote already has, or has forgotten, is left out.
        linked, service = linking_questions.settle_all(
            project, local, remote, mubit_questions.Flags(**mubit), yes, ask=not as_json
        )
        clones.drop_those_of(project)
    finally:
        with bars.progress() as progress:
            imported = (
                None if no_import else importing.import_sessions([project], progress=progress)[0]
            )
    if imported:
        switching.read_remote(project, imported, former.remote, local)
    in_file = project_file and linking.write_project_file(project)
    status, words = health.status(project), search.suggestion(project)
    if as_json:
        background.wake()
        output.report(
            status,
            imported=imported,
            linked=linked,
            mubit=service,
            hooks=hooks,
            suggested_search=words,
        )
        return
    state = "is set up" if plan.is_new else "was already set up"
    output.say(styled(f"Backstory {state} in {project.root}", bold=True))
    output.say("\n".join(field_lines(identity_fields(status))) + "\n")
    if imported:
        show_import(imported, nothing="Nothing of yours to import.")
        for unread in health.unread_sessions(project):
            output.warn(unread)
    linking_questions.show_links(linked, service, status.sync.auto_push)
    show_hooks(hooks)
    if not hooks and auto_sync is None:
        output.say("Hooks stay off, as you left them. `backstory sync setup` turns them on.")
    if in_file:
        output.say(f"Commit {PROJECT_FILE}, and a teammate's `init` only has to confirm.")
    elif status.sync.remote and (project_file or (linked and not pull_news(linked.pulled))):
        joining = f"backstory init --remote {shlex.quote(status.sync.remote)}"
        output.say(line(f"Teammates join with: {joining}"))
    elif linking.is_undecided(project):
        output.say("To share with your team, run `backstory init --remote URL`.")
    if project_file and not in_file:
        output.say(f"{PROJECT_FILE} has only the project's id, for want of a remote with a URL.")
    if imported and imported.events and "claude" in imported.agents:
        output.say("Claude Code deletes its transcripts after 30 days. These copies stay.")
    if output.can_ask():
        _fetch_model()
    background.wake()
    if words:
        output.say(f"\nTry: {line('backstory search ' + shlex.quote(words), bold=True)}")
    elif not status.sessions:
        captures = status.sync.automation.enabled
        after = "is captured by itself" if captures else "needs `backstory import`"
        output.say(f"Your next agent session here {after}.")


def _fetch_model() -> None:
    """Now, so that the person sees the one download. Otherwise the worker makes it."""
    if wire.worker_allowed() and (name := models.chosen()) and not models.present(name):
        output.say(
            line(f"Downloading {name}, to search by meaning. Ctrl-C skips the wait."), error=True
        )
        try:
            models.fetched(name, show_progress=True)
        except ModelUnavailable as error:
            output.warn(f"Search is by keyword for now. {error.with_hint}")
        except KeyboardInterrupt:
            output.say("\nIt will be downloaded in the background.", error=True)


@options.command("completion", reports=False, catches_up=False)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion_command(shell: str) -> None:
    """Print a shell completion script.

    \b
    bash, zsh: eval "$(backstory completion bash)"
    fish:      backstory completion fish | source
    """
    from click.shell_completion import shell_complete

    root = click.get_current_context().find_root().command
    shell_complete(root, {}, "backstory", "_BACKSTORY_COMPLETE", f"{shell}_source")


@options.command("purge", catches_up=False)
@options.yes
def purge_command(yes: bool, as_json: bool) -> None:
    """Delete this repository's history, backup and index.

    The agents' own transcripts stay, but sessions that they have since deleted are gone for good.
    """
    project = project_at(Path.cwd())
    held = counted(health.status(project).sessions, "session")
    output.confirm(f"Delete {project.store.root} ({held}) and its backup for good?", yes)
    installing.uninstall(project)
    background.stop()
    setting_up.purge(project)
    if as_json:
        output.report(purged=str(project.store.root))
    else:
        output.say(line(f"Deleted {project.store.root}, its backup and its index."))
