"""Which project a checkout is, and who is working in it."""

import hashlib
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from backstory.config import bindings, project_file
from backstory.config.bindings import JOINED, Binding, Choice
from backstory.config.settings import Settings
from backstory.config.variables import variable
from backstory.model.errors import BadUsage
from backstory.model.names import checked_label, port_of, project_of_origin
from backstory.system.git import Git

FLAG = "flag"
SETTINGS = "settings"
PATH_HASH = "hash of the checkout's path"
ENVIRONMENT = "environment variable "


def stated(setting: str, flag: str | None) -> Choice | None:
    """What this very command says, which outranks what was bound before."""
    what = f"the {setting}'s id"
    if flag is not None:
        return Choice(checked_label(what, flag), FLAG)
    if found := variable(setting):
        return Choice(checked_label(what, found[0]), ENVIRONMENT + found[1])
    return None


def project(root: Path, origin: str, settings: Settings) -> Choice:
    if chosen := settings.for_checkout(root).project:
        return Choice(checked_label("the project's id", chosen), SETTINGS)
    if suggested := project_file.load(root).project:
        return Choice(checked_label("the project's id", suggested), project_file.NAME)
    if detected := project_of_origin(origin):
        return Choice(checked_label("the project's id", detected), "git remote origin")
    return Choice(hashlib.sha256(os.fsencode(root)).hexdigest()[:12], PATH_HASH)


def actor(git: Git, settings: Settings) -> Choice:
    candidates: tuple[tuple[str, Callable[[], str | None]], ...] = (
        (SETTINGS, lambda: settings.actor),
        ("GitHub login", _github_login),
        ("git config user.name", lambda: git.setting("user.name")),
        ("login name", lambda: os.environ.get("USER") or os.environ.get("USERNAME")),
    )
    for source, look_up in candidates:
        if name := look_up():
            return Choice(checked_label("the actor's id", name), source)
    raise BadUsage(
        "There is no name to record with your sessions.",
        hint="Pass --actor NAME, or set git's user.name.",
    )


def _github_login() -> str | None:
    try:
        done = subprocess.run(
            ["gh", "api", "user", "--jq", ".login"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=3,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.strip()


def stranger_with_same_id(binding: Binding) -> str | None:
    """A checkout that has this id by accident: it has neither this origin nor this first commit."""

    def first_commits(of: Binding) -> set[bytes]:
        roots = Git(Path(of.git_dir)).run("rev-list", "--max-parents=0", "HEAD", check=False)
        return set(roots.out.split())

    for other in bindings.load_all():
        if other.project.value != binding.project.value or not other.has_checkout:
            continue
        if other.writer == binding.writer or other.clone_of:
            continue
        # An id has no port, since ssh and https use different ones for one repository.
        ports = {port_of(each.origin_address) for each in (other, binding)} - {""}
        only_ports_differ = other.origin == binding.origin and len(ports) == 2
        was_given = binding.project.source.startswith((ENVIRONMENT, project_file.NAME, JOINED))
        if not (only_ports_differ or was_given):
            continue
        if other.origin and binding.origin and not only_ports_differ:
            related = other.origin == binding.origin
        else:
            related = bool(first_commits(other) & first_commits(binding))
        if not related:
            return other.root
    return None
