"""`run`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from backstory.cli import options, output
from backstory.model.errors import BackstoryError
from backstory.services import launching, linking, scoping
from backstory.services.project import Project


@click.command("run", context_settings={"allow_interspersed_args": False})
@options.cwd
@click.argument("agent")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run_command(agent: str, arguments: tuple[str, ...]) -> int:
    """Start an agent: pull meanwhile, and capture when it exits.

    Everything after AGENT goes to it, and its exit code is this command's.
    """
    launching.installed_agent(agent)
    try:
        # Standard output is the agent's, and may be piped.
        with redirect_stdout(sys.stderr):
            _first_launch()
    except (BackstoryError, OSError) as error:
        output.warn(f"{error} {getattr(error, 'hint', '')}")
    except click.exceptions.Exit:
        pass  # The person declined to set it up.
    return launching.launch(_project(), agent, arguments)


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
