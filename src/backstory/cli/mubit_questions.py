"""The flags that name a Mubit service or a hub, and what `init` asks about it."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import click

from backstory.cli import doubts, options, output
from backstory.cli.output import line
from backstory.config.repos import RunScope
from backstory.model.errors import BackstoryError, BadUsage
from backstory.services.project import Project
from backstory.services.sharing import sync_wording as wording

if TYPE_CHECKING:
    from backstory.services.mubit.mubit_linking import MubitLinked


class Flags(NamedTuple):
    mubit_endpoint: str | None = None
    mubit_api_key: str | None = None
    mubit_run_scope: str | None = None
    mubit: bool | None = None

    @property
    def ask_to_link(self) -> bool:
        return bool(self.mubit) or (self.mubit_endpoint, self.mubit_api_key) != (None, None)

    def key(self) -> str | None:
        return output.secret("Key") if self.mubit_api_key == "-" else self.mubit_api_key


def flags(function: options.F) -> options.F:
    for option in (
        click.option(
            "--mubit-run-scope",
            type=click.Choice(["project", "session"], case_sensitive=False),
            help="One run for the project, which is the default, or one for each session.",
        ),
        click.option("--mubit-api-key", metavar="KEY", help="Its key or token; - asks for it."),
        click.option(
            "--mubit-endpoint",
            "--mubit-http-endpoint",
            "mubit_endpoint",
            metavar="URL",
            help="The address of Mubit or of a hub.",
        ),
    ):
        function = option(function)
    return function


switch = click.option(
    "--mubit/--no-mubit", default=None, help="Link what `setup` named, or unlink Mubit alone."
)


def settle(
    project: Project, given: Flags, yes: bool, ask: bool, offer: bool
) -> "MubitLinked | None":
    """Only a flag, or the person's answer to an `offer`, links anything."""
    from backstory.services.mubit import mubit_linking

    scope = mubit_linking.run_scope(given.mubit_run_scope)
    can_ask = ask and not yes and output.can_ask()
    if given.mubit is False:
        if given._replace(mubit=None).ask_to_link:
            raise BadUsage("--no-mubit contradicts the other flags.", hint="Give one or the other.")
        mubit_linking.unlink(project)
    elif given.ask_to_link:
        return _link(project, given, scope, yes, can_ask)
    elif offer and can_ask:
        try:
            return _link(project, given, scope, yes, can_ask)
        except BackstoryError as error:
            output.warn(f"Mubit is not linked. {error.with_hint}")
    elif given.mubit_run_scope and not mubit_linking.service_of(project):
        output.warn(
            "--mubit-run-scope did nothing, since neither Mubit nor a hub is linked. "
            f"`backstory setup --mubit-run-scope {scope}` keeps it for when one is."
        )
    else:
        mubit_linking.change(project, scope)
    return None


def _link(
    project: Project, given: Flags, scope: RunScope | None, yes: bool, can_ask: bool
) -> "MubitLinked | None":
    from backstory.services.mubit import mubit_linking
    from backstory.services.sharing import linking

    key = given.key()
    choice = mubit_linking.endpoint(project, given.mubit_endpoint, key)
    if not (given.ask_to_link and choice and mubit_linking.is_approved(choice)):
        if given.ask_to_link and not (choice and can_ask):
            raise mubit_linking.no_address(choice)
        if not choice or not click.confirm(
            line(f"Share through {choice.value}, from {choice.source}?"), err=True
        ):
            return None
    key = key or mubit_linking.known_key(project, choice)
    if not key and not can_ask:
        raise BadUsage(f"{choice.value} needs a key.", hint="Pass --mubit-api-key KEY.")
    key = key or output.secret(f"Your key for {choice.value}")
    confirmed = {linking.OtherProject.kind} if yes else set()
    link = partial(mubit_linking.link, project, choice.value, key, scope, confirmed)
    linked = doubts.settled(link, confirmed.add)
    _offer_automatic(project, linked, can_ask)
    return linked


def _offer_automatic(project: Project, linked: "MubitLinked", can_ask: bool) -> None:
    from backstory.services.mubit import mubit_linking

    if not linked.is_new:
        return
    if not linked.hub:
        output.warn(wording.CANNOT_DELETE)
    elif linked.hub.actor != project.actor:
        output.warn(wording.other_name(linked.hub.actor))
    may_write = not linked.hub or linked.hub.access == "write"
    question = line(wording.auto_push_question(linked.endpoint))
    if can_ask and may_write and project.binding.auto_sync and click.confirm(question, err=True):
        mubit_linking.change(project, auto_push=True)
