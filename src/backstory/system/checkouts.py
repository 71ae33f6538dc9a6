"""Finding git checkouts from their files alone, since starting git costs more than a search."""

import os
from pathlib import Path
from typing import NamedTuple

from backstory.system import files


class Checkout(NamedTuple):
    top: Path
    """The top of this worktree."""
    git_dir: Path
    """The git directory that all worktrees of the repository share."""
    linked: bool

    @property
    def main(self) -> Path | None:
        """The main worktree, if the repository has one that can be found from here."""
        if not self.linked:
            return self.top
        return self.git_dir.parent if self.git_dir.name == ".git" else None


def checkout_at(folder: Path) -> Checkout | None:
    dot_git = folder / ".git"
    if os.path.isdir(dot_git):
        is_repository = os.path.exists(dot_git / "HEAD")
        return Checkout(folder, dot_git.resolve(), False) if is_repository else None
    if not os.path.isfile(dot_git):
        return None
    own = folder / _pointer(dot_git).removeprefix("gitdir:").strip()
    if not os.path.exists(own / "HEAD"):
        return None
    common = _pointer(own / "commondir")
    return Checkout(folder, (own / common).resolve(), bool(common))


def checkout_around(path: Path) -> Checkout | None:
    path = path.resolve()
    for folder in (path, *path.parents):
        # Our own store is a repository too, but it belongs to the one around it.
        if folder.name != ".backstory" and (checkout := checkout_at(folder)):
            return checkout
    return None


def from_top(typed: str) -> str | None:
    """A path as history holds it. None if it is outside the checkout that we are in."""
    checkout, path = checkout_around(Path.cwd()), Path(typed).resolve()
    if checkout and path.is_relative_to(checkout.top):
        return str(path.relative_to(checkout.top))
    return None


def linked_worktrees(git_dir: Path) -> list[Path]:
    return [
        (pointer.parent / _pointer(pointer)).resolve().parent
        for pointer in sorted(git_dir.glob("worktrees/*/gitdir"))
    ]


def _pointer(path: Path) -> str:
    return os.fsdecode(files.read(path)).strip()
