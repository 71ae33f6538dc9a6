"""Finding a file of the code, for a person who is choosing one."""

import os
from collections.abc import Sequence
from pathlib import Path

from backstory.services import scoping
from backstory.services.project import Project, checkout_of, not_checked_out
from backstory.system.git import Git


def checkout_for(scope: Sequence[Project], project: str | None, cwd: Path) -> tuple[Project, Path]:
    """A project's checkout and its top, which is that of the worktree around `cwd` if it can be."""
    for each in scope:
        if project in (None, each.id) and not each.binding.clone_of:
            here = scoping.project_here(cwd)
            is_here = here is not None and here.binding.writer == each.binding.writer
            return each, checkout_of(cwd).top if is_here else each.root
    raise not_checked_out(project or "That project", "its files cannot be read")


def listed(cwd: Path) -> list[str]:
    """From the top of the worktree. New files count, and ignored ones do not."""
    top = checkout_of(cwd).top
    flags = "-z", "--cached", "--others", "--exclude-standard", "--deduplicate"
    paths = Git(top / ".git", top).run("ls-files", *flags, as_user=True).out
    return sorted(os.fsdecode(paths).split("\0")[:-1])


def matching(paths: list[str], typed: str) -> list[str]:
    """Those with every word, in any letter case. The shortest come first."""
    if not (words := typed.casefold().split()):
        return paths
    for word in words:
        paths = [path for path in paths if word in path.casefold()]
    return sorted(paths, key=len)
