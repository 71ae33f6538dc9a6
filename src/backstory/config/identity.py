"""Which project a checkout is, and who is working in it."""

import hashlib
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from backstory.config.bindings import Choice
from backstory.config.settings import Settings
from backstory.config.variables import variable
from backstory.model.errors import BadUsage
from backstory.model.names import checked_label, project_of_origin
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
