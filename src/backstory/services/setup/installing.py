"""Turning the hooks on and off for a repository, and saying how each one stands."""

import os
import shlex
import shutil
import site
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct, field

import backstory
from backstory.agents.base import Reader
from backstory.agents.registry import AGENTS
from backstory.config import bindings, installed, settings
from backstory.config.home import home
from backstory.config.installed import Installed
from backstory.model.errors import BackstoryError, BadSettings
from backstory.services import background
from backstory.services.project import Project, all_projects
from backstory.services.setup import agent_hooks, git_hooks, registering
from backstory.services.setup.git_hooks import GitHooks
from backstory.services.sharing import sharing
from backstory.system import checkouts, files
from backstory.system.git import Git

GIT = "git"


class Hook(Struct):
    name: str
    """An agent's, or a git hook's."""
    label: str
    path: str
    present: bool = True
    """Whether the agent seems to be on this machine. Its hooks are there for when it is."""
    installed: bool = False
    trusted: bool = True
    """False if the agent will not run it until the person says so."""
    problem: str = ""
    hint: str = ""
    fired: dict[str, datetime] = field(default_factory=dict)
    """When each moment last did, in this repository."""
    failed: dict[str, str] = field(default_factory=dict)


class Removed(Struct):
    changed: list[str] = field(default_factory=list)
    mcp: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    still_used_by: list[str] = field(default_factory=list)
    """Repositories for whose sake the agents' hooks stay. They do nothing here."""


def set_switches(project: Project, auto_push: bool | None = None, **switches: object) -> None:
    """Those that are None stay as they are."""
    if auto_push is not None:
        sharing.set_auto_push(project, auto_push)
    if not (given := {name: value for name, value in switches.items() if value is not None}):
        return
    chosen = settings.load()
    before = chosen.switches(project.binding)
    if (after := msgspec.structs.replace(before, **given)) != before:
        chosen.editable(project.root).automation = after
        settings.save(chosen)


def install(project: Project) -> list[Hook]:
    """One file that cannot be changed does not stop the others."""
    _act_here(project, True)
    with installed.edited() as record:
        record.left.discard(project.binding.writer)
        git_hooks.release_taken_over(record)
        if files.read(installed.program()) != (script := _script()):
            files.replace(installed.program(), script, 0o700)
        return list(_hooks(project, record))


def survey(project: Project) -> list[Hook]:
    return list(_hooks(project, None))


def is_program_current() -> bool:
    """By the line that starts it. An upgrade may reword the rest."""
    starts_us = _script().splitlines()[-1] in files.read(installed.program()).splitlines()
    return starts_us and os.access(installed.program(), os.X_OK)


def uninstall(project: Project | None) -> Removed:
    """From one repository or from all. What serves them all goes with the last. History stays."""
    removed = Removed()

    def attempt(path: Path, remove: Callable[[], object]) -> None:
        try:
            if remove() is not False:
                removed.changed.append(str(path))
        except (BackstoryError, OSError) as error:
            removed.problems.append(_cause(error, path))

    with installed.edited() as record:
        git_hooks.release_taken_over(record)
        for each in [project] if project else all_projects():
            _act_here(each, False)
            set_switches(each, auto_push=False)
            files.remove_tree(each.state / "fired")
            record.left.add(each.binding.writer)
            removed.changed += map(str, GitHooks(each).uninstall(record))
        # One that is not where it was may only have moved.
        others = [b for b in bindings.load_all() if project and not b.clone_of]
        if all(binding.writer in record.left for binding in others):
            _unregister(record, removed)
        removed.still_used_by = [binding.root for binding in others if binding.auto_sync]
        if removed.still_used_by:
            return removed
        known = {str(agent_hooks.file_of(agent)): agent.name for agent in _agents()} | record.agents
        for name, agent in known.items():
            attempt(Path(name), partial(agent_hooks.uninstall, AGENTS[agent], Path(name), record))
        for name in sorted(record.scripts):
            attempt(Path(name), partial(git_hooks.remove_from, Path(name), record))
        files.remove_tree(installed.program().parent)
    background.stop()
    return removed


def _unregister(record: Installed, removed: Removed) -> None:
    for name in sorted(record.mcp):
        del record.mcp[name]
        try:
            registering.unregister(name, record)
            removed.mcp.append(name)
        except BackstoryError as error:
            removed.problems.append(error.with_hint)


def _act_here(project: Project, wanted: bool) -> None:
    if project.binding.auto_sync != wanted:
        project.reload()
        project.binding.auto_sync = wanted
        bindings.save(project.binding)


def _agents() -> list[type[Reader]]:
    return sorted((agent for agent in AGENTS.values() if agent.hooks), key=lambda agent: agent.name)


def _hooks(project: Project, record: Installed | None) -> Iterator[Hook]:
    """With a record, each is installed first."""
    git = GitHooks(project)
    for agent in _agents():
        path = agent_hooks.file_of(agent)
        used = any(folder.exists() for folder in agent.folders(os.environ, Path.home()))
        hook = Hook(agent.name, agent.label, str(path), used or bool(shutil.which(agent.program)))
        yield _looked_at(project, hook, f"{agent.name}.*", partial(_agent, git.git, agent, record))
    for name in git_hooks.NAMES:
        hook = Hook(name, f"git {name}", str(git.place(name)))
        yield _looked_at(project, hook, f"{GIT}.{name}", partial(_git, git, record))


def _agent(code: Git, agent: type[Reader], record: Installed | None, hook: Hook) -> None:
    if record is not None and not agent_hooks.is_installed(agent):
        if checkouts.is_tracked(code, Path(hook.path)):
            raise BadSettings(
                f"{hook.path} was left alone, because this repository tracks it.",
                hint="Run `backstory init` in another repository; the hooks serve them all.",
            )
        agent_hooks.install(agent, record)
    hook.installed = agent_hooks.is_installed(agent)
    if hook.installed and (obstacle := agent_hooks.obstacle(agent)):
        hook.trusted, hook.problem, hook.hint = False, obstacle.cause, obstacle.remedy


def _git(git: GitHooks, record: Installed | None, hook: Hook) -> None:
    if record is not None:
        git.install(hook.name, record)
    if not (is_there := git.is_installed(hook.name)):
        git.check_may_change(hook.name)
    hook.installed = is_there


def _looked_at(project: Project, hook: Hook, marks: str, look: Callable[[Hook], None]) -> Hook:
    try:
        look(hook)
    except (BackstoryError, OSError) as error:
        hook.problem = _cause(error, Path(hook.path))
        hook.hint = getattr(error, "hint", "Put that right, then run `backstory sync setup`.")
    for mark in (project.state / "fired").glob(marks):
        moment = mark.suffix[1:]
        hook.fired[moment] = datetime.fromtimestamp(mark.stat().st_mtime, UTC)
        hook.failed |= {moment: cause} if (cause := files.read_note(mark)) else {}
    return hook


def _cause(error: Exception, path: Path) -> str:
    return f"{path} was left alone: {error.strerror}." if isinstance(error, OSError) else str(error)


def _script() -> bytes:
    """Isolated from the project's own Python, and spared the search for packages at start-up."""
    packages = [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages()
    ours = Path(backstory.__file__).parent
    folders = list(filter(os.path.isdir, dict.fromkeys([str(ours.parent), *packages])))
    code = (
        f"import sys; sys.path += {folders!a}; from backstory.hook import main; main(sys.argv[1:])"
    )
    python, package = map(shlex.quote, (sys.executable, str(ours)))
    lines = [
        "#!/bin/sh",
        "# Agents and git run this. `backstory sync setup` writes it again.",
        "unset PYTHONPATH PYTHONHOME",
        f"export BACKSTORY_HOME={shlex.quote(str(home()))}",
        f"if [ ! -x {python} ] || [ ! -d {package} ]; then",
        "  # Installed again elsewhere. The PATH is no guide: it can lead into the repository.",
        '  for bin in "$HOME/.local/bin" "$HOME/bin" /opt/homebrew/bin /usr/local/bin; do',
        '    [ -x "$bin/backstory" ] && exec "$bin/backstory" hook "$@"',
        "  done",
        "  exit 0",
        "fi",
        f'exec {shlex.join([sys.executable, "-IS", "-c", code])} "$@"',
    ]
    return os.fsencode("\n".join(lines) + "\n")
