"""Finding git checkouts from their files alone, since starting git costs more than a search."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from backstory.system import files, git_dirs

if TYPE_CHECKING:
    from backstory.system.git import Git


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
    found = git_dirs.git_dir_at(str(folder))
    return Checkout(folder, Path(found[0]), found[1]) if found else None


def checkout_around(path: Path) -> Checkout | None:
    found = git_dirs.repository_around(str(path))
    return Checkout(Path(found[0]), Path(found[1]), found[2]) if found else None


def from_top(typed: str) -> str | None:
    """A path as history holds it. None if it is outside the checkout that we are in."""
    checkout, path = checkout_around(Path.cwd()), Path(typed).resolve()
    if checkout and path.is_relative_to(checkout.top):
        return str(path.relative_to(checkout.top))
    return None


def linked_worktrees(git_dir: Path) -> list[Path]:
    return [
        (pointer.parent / git_dirs.pointer(pointer)).resolve().parent
        for pointer in sorted(git_dir.glob("worktrees/*/gitdir"))
    ]


def exclude(git_dir: Path, pattern: str | Path, wanted: bool) -> None:
    """Hide a path from the repository's top, or stop doing so, changing no tracked file."""
    path, line = (git_dir / "info/exclude").resolve(), os.fsencode(f"/{pattern}")
    lines = files.read(path).splitlines()
    if (line in lines) != wanted:
        lines = [*lines, line] if wanted else [other for other in lines if other != line]
        files.replace(path, b"".join(other + b"\n" for other in lines), mode=0o644)


def is_tracked(git: "Git", path: Path) -> bool:
    return bool(git.run("ls-files", "--", str(path.resolve()), check=False).out)
