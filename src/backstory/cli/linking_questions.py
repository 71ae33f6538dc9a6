"""The questions that `init` asks about where history goes."""

from functools import partial
from typing import TYPE_CHECKING

import click

from backstory.cli import bars, doubts, mubit_questions, output
from backstory.cli.mubit_questions import Flags
from backstory.cli.output import line
from backstory.cli.sharing import show_pull
from backstory.config import project_file
from backstory.model import addresses
from backstory.model.errors import BackstoryError
from backstory.services.project import Project
from backstory.services.sharing import linking
from backstory.services.sharing.linking import Linked

if TYPE_CHECKING:
    from backstory.services.mubit.mubit_linking import MubitLinked


def settle_all(
    project: Project, local: bool, remote: str | None, mubit: Flags, yes: bool, ask: bool
) -> "tuple[Linked | None, MubitLinked | None]":
    """A git remote that was named comes first, since joining it can change the project's id."""
    offer = linking.is_undecided(project) and not local
    first = local or remote is not None or bool(offer and project_file.load(project.root).remote)
    linked = settle(project, local, remote, yes, ask) if first else None
    service = mubit_questions.settle(project, mubit, yes, ask, offer)
    return linked if first else settle(project, local, remote, yes, ask), service


def show_links(linked: Linked | None, service: "MubitLinked | None", auto_push: bool) -> None:
    if linked and linked.created:
        output.say(line(f"Created {linked.remote}."))
    for pulled in (each.pulled for each in (linked, service) if each):
        show_pull(pulled, quiet=True)
    if (linked or service) and not auto_push:
        output.say("Nothing leaves this machine until you run `backstory push`.")


def settle(
    project: Project, local: bool, remote: str | None, yes: bool, ask: bool
) -> Linked | None:
    """With nobody to ask, history stays local and the question waits for the next `init`."""
    if local:
        linking.keep_local(project)
    elif remote is not None:
        # --yes speaks only for a destination that the person typed.
        confirmed = {linking.Unverified.kind, linking.OtherProject.kind} if yes else set()
        unasked = yes or not (ask and output.can_ask())
        return _link(project, remote, confirmed | ({linking.Missing.kind} if unasked else set()))
    elif not linking.is_undecided(project):
        return None
    elif ask and not yes and output.can_ask():
        return _ask(project)
    elif linking.wants_auto_link() and (offer := linking.suggestion(project, trust_checkout=False)):
        try:
            with bars.progress() as progress:
                return linking.link_suggested(project, offer, progress)
        except BackstoryError as error:
            output.warn(f"History stays local for now. {error.message}")
    return None


def _ask(project: Project) -> Linked | None:
    offer = linking.suggestion(project, trust_checkout=True)
    output.say(
        "Where should this repository's history go? Your team shares it through a\n"
        "private git repository, which is created if it does not exist. Nothing is\n"
        "sent until you run `backstory push`.",
        error=True,
    )
    if offer:
        output.say(line(f"Suggested by {offer.source}: {addresses.label(offer.value)}"), error=True)
    question = "Enter to accept, another URL, or `skip`" if offer else "A URL, or Enter to skip"
    while True:
        typed = click.prompt(question, default="", show_default=False, err=True).strip()
        if typed.lower() in ("y", "yes", "") and offer:
            typed = offer.value
        if typed.lower() in ("", "skip", "n", "no", "local"):
            linking.keep_local(project)
            return None
        accepted = offer is not None and typed == offer.value
        try:
            return _link(project, typed, {linking.Missing.kind} if accepted else set())
        except click.exceptions.Exit:
            continue  # The person said no to a doubt.
        except BackstoryError as error:
            output.failure(error, as_json=False)
            if offer and accepted and isinstance(error, linking.CodingsRemote):
                offer = linking.instead_of(offer)
                output.say(line(f"Suggested instead: {addresses.label(offer.value)}"), error=True)


def _link(project: Project, remote: str, confirmed: set[str]) -> Linked:
    return doubts.settled(partial(linking.link, project, remote, confirmed), confirmed.add)
