"""`mcp setup`: telling an agent about our MCP server, through the agent's own command."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from backstory.agents.registry import AGENTS
from backstory.config import installed
from backstory.config.home import home
from backstory.config.installed import Installed
from backstory.model.errors import BackstoryError, BadUsage
from backstory.model.sessions import one_line
from backstory.system import files, jsonc, wire

NAME = "backstory"
"""Import knows our tools' results by this name, and leaves them out of history."""

_PATIENCE = 60


class NotRegistered(BackstoryError):
    kind = "not_registered"


class Registration(Struct):
    agent: str
    label: str
    command: list[str]


def register(name: str) -> Registration:
    """For this user, in every repository. Repeating it replaces the entry."""
    known = {agent.name: (agent, agent.mcp) for agent in AGENTS.values() if agent.mcp}
    if name.lower() not in known:
        raise BadUsage(
            f"There is no agent {name[:40]!r}.", hint=f"Choose from {', '.join(sorted(known))}."
        )
    agent, how = known[name.lower()]
    add = _filled(how.add)
    if not shutil.which(add[0]):
        raise NotRegistered(
            f"{agent.label} is not installed: `{add[0]}` is not on the PATH.",
            hint=f"Install it and try again, or run: {shlex.join(add)}",
        )
    failure = _run(add)
    if failure and how.remove and not _run(_filled(how.remove)):
        failure = _run(add)
    if failure:
        raise NotRegistered(
            f"{agent.label} did not register the server: {failure}",
            hint=f"Put that right and try again, or run: {shlex.join(add)}",
        )
    with installed.edited() as record:
        record.mcp[agent.name] = sys.executable
        record.left.clear()
    return Registration(agent.name, agent.label, add)


def stranded() -> list[str]:
    """Agents whose entry starts an installation that has since moved or gone."""
    return sorted(
        name for name, python in installed.load().mcp.items() if not os.path.exists(python)
    )


def unregister(name: str, record: Installed) -> None:
    agent, failure = AGENTS[name], None
    assert agent.mcp
    if agent.mcp.listed_in:
        try:
            for path in agent.mcp.listed_in(os.environ, Path.home()):
                chosen = jsonc.loads(data := files.read(path))
                if chosen.get("mcp", {}).pop(NAME, None):
                    rest = {key: value for key, value in chosen.items() if value or key != "mcp"}
                    record.write(path, jsonc.updated(data, rest))
        except (OSError, ValueError, AttributeError) as error:
            failure = f"its settings cannot be changed ({error})."
    else:
        failure = _run(_filled(agent.mcp.remove))
    if failure:
        raise NotRegistered(
            f"{agent.label} may still list our MCP server: {failure}",
            hint=f"Remove `{NAME}` from its MCP servers.",
        )


def calling_session(meta: Mapping[str, object], env: Mapping[str, str]) -> str | None:
    """The request's word comes first: a variable may be inherited from an outer agent."""
    ways = [agent.mcp for agent in AGENTS.values() if agent.mcp]
    said = [meta.get(way.session_meta) for way in ways if way.session_meta]
    said += [env.get(way.session_variable) for way in ways if way.session_variable]
    return next((id_ for id_ in said if isinstance(id_, str) and 0 < len(id_) <= 200), None)


def _filled(template: str) -> list[str]:
    # Not every agent hands its own environment on to a server.
    moved = os.environ.get("BACKSTORY_HOME")
    program, *arguments = wire.command("mcp")
    values = {
        "{name}": [NAME],
        "{env}": ["--env", f"BACKSTORY_HOME={home().absolute()}"] if moved else [],
        "{program}": [program],
        "{arguments}": arguments,
    }
    return [part for word in template.split() for part in values.get(word, [word])]


def _run(command: list[str]) -> str | None:
    """Why it failed, if it did. It runs in an empty folder, so it can touch no repository."""
    with TemporaryDirectory() as empty:
        try:
            done = subprocess.run(
                command,
                executable=os.path.abspath(shutil.which(command[0]) or command[0]),
                cwd=empty,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_PATIENCE,
            )
        except subprocess.TimeoutExpired:
            return f"it gave no answer in {_PATIENCE} seconds."
        except OSError as error:
            return f"{error.strerror}."
    said = one_line(done.stderr.strip() or done.stdout, 400)
    return (said or f"it exited with status {done.returncode}.") if done.returncode else None
