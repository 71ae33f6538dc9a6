"""Options that several commands share."""

import os
from collections.abc import Callable
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def _enter(_ctx: click.Context, _param: click.Parameter, folder: Path | None) -> None:
    if folder:
        os.chdir(folder)


cwd = click.option(
    "--cwd",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    is_eager=True,
    expose_value=False,
    callback=_enter,
    help="Run as if started in this folder.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
team = click.option(
    "--team", "teams", metavar="NAME", multiple=True, help="Include this team's repositories."
)
list_verb = click.argument(
    "verb", type=click.Choice(["list"]), required=False, expose_value=False, metavar=""
)
"""Lets `list` follow a command that does nothing else."""
yes = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
timeline_limit = click.option(
    "--timeline-limit",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="How many of a run's latest events to ask Mubit for.",
)


def command(
    name: str, reports: bool = True, catches_up: bool = True
) -> Callable[[Callable[..., Any]], click.Command]:
    """`catches_up` first captures the turns that hooks have queued."""

    def decorate(function: Callable[..., Any]) -> click.Command:
        @wraps(function)
        def caught_up(*arguments: Any, **named: Any) -> Any:
            from backstory.cli import pending

            pending.before_command()
            return function(*arguments, **named)

        made = cwd(click.command(name)(caught_up if catches_up else function))
        return as_json(made) if reports else made

    return decorate


def limit(default: int) -> Callable[[F], F]:
    return click.option(
        "--limit",
        "-n",
        type=click.IntRange(0, 10**9),
        default=default,
        metavar="N",
        help=f"How many to show; 0 is all. The default is {default}.",
    )


def port(default: int) -> Callable[[F], F]:
    return click.option(
        "--port",
        type=click.IntRange(0, 65535),
        default=default,
        metavar="N",
        help=f"The default is {default}; 0 takes any that is free.",
    )


def _moment(_ctx: click.Context, param: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    from backstory.model.dates import boundary

    return boundary(text, datetime.now().astimezone(), end=param.name == "until")


def _agent(_ctx: click.Context, _param: click.Parameter, name: str | None) -> str | None:
    if name is None:
        return None
    from backstory.agents.registry import AGENTS
    from backstory.services import background

    for agent in AGENTS.values():
        if name.lower().replace("-", " ") in (agent.name, agent.label.lower()):
            return agent.name
    background.not_in_worker()  # The caller may have a plugin that is newer than the worker.
    raise click.BadParameter(f"the agents are {', '.join(sorted(AGENTS))}.")


def _file(_ctx: click.Context, _param: click.Parameter, text: str | None) -> str | None:
    """A path that exists is taken from here, and any other as a pattern."""
    if text is None or not (os.path.exists(text) or os.path.isabs(text)):
        return text
    from backstory.system.checkouts import from_top

    return from_top(text) or text


def file(help_text: str) -> Callable[[F], F]:
    return click.option("--file", "--path", "file", metavar="PATH", callback=_file, help=help_text)


def filters(function: F) -> F:
    when = "A date, a time, `yesterday`, or an age such as 3d."
    for option in (
        click.option(
            "--until", metavar="WHEN", callback=_moment, help="Likewise; a day is included."
        ),
        click.option("--since", metavar="WHEN", callback=_moment, help=when),
        file("Only sessions that edited this file, folder or glob."),
        click.option("--agent", metavar="NAME", callback=_agent, help="Only this agent's."),
        click.option("--actor", metavar="NAME", help="Only this person's."),
    ):
        function = option(function)
    return function


def _session_ids(_ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
    from backstory.model.errors import BackstoryError
    from backstory.services.project import project_at

    try:
        return project_at(Path.cwd()).index.catalogue.ids_starting(typed, 200)
    except BackstoryError:
        return []


session = click.argument("session", shell_complete=_session_ids)

project = click.option(
    "--project", "--mubit-project-id", "project_id", metavar="ID", help="The project's id."
)
actor = click.option(
    "--actor", "--mubit-actor-id", "actor", metavar="NAME", help="The name on your sessions."
)
