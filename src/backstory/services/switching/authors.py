"""Whose work another tool's file holds."""

import os
from functools import cached_property
from pathlib import Path

from backstory.agents.copies.coding_logs import user_hash
from backstory.services.project import Project
from backstory.services.switching import former_settings
from backstory.system import files
from backstory.system.checkouts import Checkout, checkout_around
from backstory.system.git import Git

UNKNOWN = "unknown"


class Authors:
    """Each method gives this project's actor only if nothing points to someone else."""

    def __init__(self, project: Project) -> None:
        self.project, self.me = project, project.actor
        self._seen: set[str] = set()
        self._by_hash: dict[str, str] = {}
        self._adders: dict[Path, dict[str, tuple[str, str]]] = {}

    def named(self, name: str) -> str:
        if name.casefold() in map(str.casefold, self._my_names):
            return self.me
        self._seen.add(name)
        return name

    def of_file(self, path: str) -> str:
        """Whoever first committed it."""
        return self._person(*self._added_beside(path).get(os.path.basename(path), (self.me, "")))

    def hashed(self, hash_: str, path: str) -> str:
        """`coding` names a person by a hash of their login."""
        if not hash_:
            return self.of_file(path)
        if hash_ not in self._by_hash:
            self._by_hash[hash_] = self._owner_of(hash_, path)
        if self._by_hash[hash_] == self.me and not _is_hash_of(hash_, *self._my_names):
            # Only the login says so, and in containers everyone has the same one.
            added = self._added_beside(path)
            adder = added.get(os.path.basename(path), (UNKNOWN, ""))
            person = self._person(*adder)
            if person not in (self.me, UNKNOWN) and _logs_only_of(hash_, adder, added):
                return person
        return self._by_hash[hash_]

    def _owner_of(self, hash_: str, path: str) -> str:
        logins = [os.environ.get(name, "") for name in ("USER", "USERNAME", "LOGNAME")]
        if _is_hash_of(hash_, *self._my_names, *logins):
            return self.me
        added = self._added_beside(path)
        for name, email in dict.fromkeys(added.values()):
            if _is_hash_of(hash_, name, email.partition("@")[0]):
                return self._person(name, email)
        adders = list({who for name, who in added.items() if hash_ in name})
        alone = len(adders) == 1 and _logs_only_of(hash_, adders[0], added)
        if alone and (person := self._person(*adders[0])) not in (self.me, UNKNOWN):
            return person
        known = sorted({*self._seen, *self.project.index.catalogue.actors()})
        return next((name for name in known if _is_hash_of(hash_, name)), f"coding-{hash_}")

    def _person(self, name: str, email: str) -> str:
        is_mine = email and email.casefold() in map(str.casefold, self._my_names)
        return self.me if is_mine else self.named(name or UNKNOWN)

    @cached_property
    def _my_names(self) -> list[str]:
        git = Git(Path(self.project.binding.git_dir))
        known = (git.setting("user.name"), git.setting("user.email"))
        return [self.me, former_settings.codaph_actor(), *known]

    def _added_beside(self, path: str) -> dict[str, tuple[str, str]]:
        folder = Path(os.path.realpath(path)).parent
        if not (checkout := checkout_around(folder)):
            return {}
        inside = folder.relative_to(checkout.top).parts
        top = checkout.top / inside[0] if inside else checkout.top
        if top not in self._adders:
            self._adders[top] = _adders(checkout, inside[:1])
        return self._adders[top]


def _is_hash_of(hash_: str, *names: str) -> bool:
    return any(hash_ in (user_hash(name), user_hash(name.lower())) for name in names if name)


def _logs_only_of(hash_: str, adder: tuple[str, str], added: dict[str, tuple[str, str]]) -> bool:
    """Whoever converted the team's logs committed everyone's."""
    return all(hash_ in name for name, who in added.items() if who == adder and ".jsonl" in name)


def _adders(checkout: Checkout, under: tuple[str, ...]) -> dict[str, tuple[str, str]]:
    """By file name, which survives a move. A shallow clone's first commit says nothing."""
    git = Git(checkout.top / ".git", checkout.top)
    if not git.run("ls-files", "--", *under, check=False).out:
        return {}
    options = "-z", "--no-renames", "--diff-filter=A", "--name-only", "--format=%x01%H%n%an%n%ae"
    log = git.run("log", *options, "--", *under, check=False).out.decode(errors="replace")
    cut_off = files.read(checkout.git_dir / "shallow").decode()
    found: dict[str, tuple[str, str]] = {}
    for commit in log.split("\x01")[1:]:
        head, *paths = commit.split("\0")
        id_, name, email = head.split("\n", 2)
        adder = (UNKNOWN, "") if id_ in cut_off else (name[:100], email)
        found |= {os.path.basename(path.strip("\n")): adder for path in paths if path}
    return found
