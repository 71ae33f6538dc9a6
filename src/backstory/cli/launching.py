"""`run`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path

import click

from backstory.agents.proxying import CannotProxy, Start
from backstory.cli import options, output
from backstory.model.display import counted
from backstory.model.errors import BackstoryError
from backstory.services import scoping
from backstory.services.capturing import launching
from backstory.services.project import Project
from backstory.services.sharing import linking


@click.command("run", context_settings={"allow_interspersed_args": False})
@options.cwd
@click.option("--proxy", is_flag=True, help="Measure its model calls through a local proxy.")
@click.argument("agent")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run_command(agent: str, arguments: tuple[str, ...], proxy: bool) -> int:
    """Start an agent: pull meanwhile, and capture when it exits.

    Everything after AGENT goes to it, and its exit code is this command's.
    """
    label = launching.installed_agent(agent).label
    try:
        # Standard output is the agent's, and may be piped.
        with redirect_stdout(sys.stderr):
            _first_launch()
    except (BackstoryError, OSError) as error:
        output.warn(f"{error} {getattr(error, 'hint', '')}")
    except click.exceptions.Exit:
        pass  # The person declined to set it up.
    project, env = _project(), None
    with ExitStack() as stack:
        try:
            if proxy:
                start = stack.enter_context(_proxied(project, agent, arguments))
                arguments, env = tuple(start.arguments), start.env
        except (BackstoryError, OSError) as error:
            output.warn(f"{label} runs without the proxy: {error}")
        return launching.launch(project, agent, arguments, env=env)


@contextmanager
def _proxied(project: Project | None, agent: str, arguments: tuple[str, ...]) -> Iterator[Start]:
    from backstory.model.usage.calls import PROXY
    from backstory.proxy import server
    from backstory.proxy.relay import Passed
    from backstory.services.usage import metering, usage
    from backstory.system import ports

    if project is None:
        raise CannotProxy("there is no set-up repository to count its calls towards.")
    failures = []

    def record(call: Passed) -> None:
        try:
            metering.record(project, PROXY, agent.lower(), call.measured)
        except OSError as error:
            failures.append(error)  # Until it exits, the terminal is the agent's.

    with ports.listen(0) as listener:
        start = launching.through_proxy(agent, arguments, ports.address(listener))
        with server.running(listener, start.upstreams, record, takes_header=False):
            yield start
    with suppress(BackstoryError, OSError):
        usage.catch_up(project)
    if failures:
        output.warn(f"The proxy could not record {counted(len(failures), 'call')}: {failures[0]}")


def _project() -> Project | None:
    try:
        return scoping.project_here(Path.cwd())
    except BackstoryError:
        return None


def _first_launch() -> None:
    project = scoping.project_here(Path.cwd())
    if project is None:
        from backstory.cli.setting_up import init_command

        click.get_current_context().invoke(init_command)
    elif linking.is_undecided(project):
        from backstory.cli import linking_questions

        linking_questions.settle(project, local=False, remote=None, yes=False, ask=True)
