"""`run`: start an agent with the team's latest work on its way, and capture when it exits."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from backstory.agents.base import Reader
from backstory.agents.proxying import Start
from backstory.agents.registry import AGENTS
from backstory.model.errors import BackstoryError, BadUsage, NotFound
from backstory.services import background
from backstory.services.project import Project
from backstory.services.sharing import automation
from backstory.system import triggers, wire


def installed_agent(name: str) -> type[Reader]:
    agent = AGENTS.get(name.lower())
    if agent is None or not agent.program:
        known = ", ".join(sorted(agent.name for agent in AGENTS.values() if agent.program))
        raise BadUsage(f"There is no agent {name[:40]!r}.", hint=f"Choose from {known}.")
    if not shutil.which(agent.program):
        raise NotFound(
            f"{agent.label} is not installed: `{agent.program}` is not on the PATH.",
            hint="Install it, then try again.",
        )
    return agent


def through_proxy(agent: str, arguments: Sequence[str], proxy: str) -> Start:
    """How to start the agent so that its calls pass this proxy. Raises CannotProxy."""
    start = Start(proxy, arguments, os.environ, Path.home(), Path.cwd())
    installed_agent(agent).use_proxy(start)
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in start.env):
        # A company's proxy cannot reach ours, and must not see a key in the clear.
        names = "no_proxy", "NO_PROXY"
        hosts = dict.fromkeys(filter(None, (*map(start.env.get, names), "127.0.0.1")))
        start.env |= dict.fromkeys(names, "*" if "*" in hosts else ",".join(hosts))
    return start


def launch(
    project: Project | None,
    agent: str,
    arguments: Sequence[str],
    prompt: str | None = None,
    env: Mapping[str, str] | None = None,
) -> int:
    """Returns the agent's exit code. No failure of ours stops it, or changes that."""
    chosen = installed_agent(agent)
    first = [word.replace("{}", prompt) for word in chosen.first_message] if prompt else []
    command = [chosen.program, *arguments, *first]
    pulling = _start_pulling(project) if project else None
    with subprocess.Popen(command, env=env) as process, _signals_left_to(process):
        code = process.wait()
    if project and pulling:
        _capture(project, pulling)
    return code if code >= 0 else 128 - code


def _start_pulling(project: Project) -> "subprocess.Popen[bytes]":
    """Away from the terminal, which is the agent's."""
    return subprocess.Popen(
        wire.command("sync", "--trigger", automation.LAUNCH),
        cwd=project.root,
        env=wire.unattended(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _capture(project: Project, pulling: "subprocess.Popen[bytes]") -> None:
    """Queued first, so that whatever goes wrong now, the worker or a later command does it."""
    with suppress(BackstoryError, OSError):
        triggers.add(project.state, "session-end")
        with suppress(subprocess.TimeoutExpired):
            pulling.wait(2)
        project.store.lock.patience = 5
        automation.capture_queued(project)
        background.learn_if_no_worker(project)
    wire.wake(wire.TRIGGERED)


@contextmanager
def _signals_left_to(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """The terminal sends the agent its own Ctrl-C. What is sent to us alone is passed on."""

    def handle(number: int, _frame: object) -> None:
        if number in (signal.SIGTERM, signal.SIGHUP):
            process.send_signal(number)

    numbers = signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
