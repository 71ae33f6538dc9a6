"""What `init` asks someone who used Codaph or `coding`."""

import shlex
from pathlib import Path

import click

from backstory.cli import bars, output
from backstory.cli.output import field_lines, line
from backstory.model import addresses
from backstory.model.errors import BackstoryError
from backstory.services.capturing.importing import Imported
from backstory.services.project import Project
from backstory.services.switching import former_settings
from backstory.services.switching.former_settings import Former


def offer_settings(yes: bool, local: bool, ask: bool) -> Former:
    """None of them approves a destination, so --yes may speak for them."""
    former = former_settings.found(Path.cwd())
    asks = ask and not yes and output.can_ask()
    for problem in former.problems:
        output.warn(f"{problem} Nothing was taken from it.")
    if choices := former.choices():
        _tell("Your settings in Codaph or coding have:")
        output.say(
            "\n".join(field_lines([(*choice, "") for choice in choices.items()])), error=True
        )
        if yes or (asks and click.confirm("Use them here too?", default=True, err=True)):
            former_settings.adopt(former)
            _tell("They apply here too.\n")
        elif not asks:
            _tell("They were left alone. `backstory init --yes` takes them over.\n")
        if yes or asks:
            former_settings.note_answered(former)
    if former.remote and asks and not local:
        label = addresses.label(former.remote)
        _tell(f"{label} is coding's, and is only read. Backstory needs a remote of its own.\n")
    return former


def read_remote(project: Project, report: Imported, remote: str, local: bool) -> None:
    """The person gave `coding` this address. It is only read, so it needs no approval."""
    if not remote:
        return
    label = addresses.label(remote)
    later = f"`backstory import {shlex.quote(label)}` reads it."
    if local:
        _tell(f"coding keeps more history in {label}. {later}")
        return
    from backstory.services.switching import former_remote

    try:
        with bars.progress() as progress:
            former_remote.read(project, report, remote, False, progress)
    except BackstoryError as error:
        output.warn(f"coding's history was not read. {error.message} {later}")


def read_remote_again(project: Project) -> None:
    """Before a scrub, which covers only what is stored: `coding` would bring the rest later."""
    if remote := former_settings.coding_remote(project.root):
        from backstory.services.sharing import links
        from backstory.services.switching import former_remote

        local = not (former_remote.was_read(project, remote) or links.of(project))
        read_remote(project, Imported(project.id, str(project.root)), remote, local)


def _tell(text: str) -> None:
    output.say(line(text.rstrip()) + "\n" * text.endswith("\n"), error=True)
