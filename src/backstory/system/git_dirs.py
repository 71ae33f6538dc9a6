"""Which repository a folder is in, and its writer. Every hook asks, so this imports only `os`."""

import os

POINTER = "backstory-writer"


def git_dir_at(folder: str) -> tuple[str, bool] | None:
    """The git directory that all worktrees share, and whether `folder` is a linked one."""
    own = os.path.join(folder, ".git")
    if os.path.isfile(own):
        own = os.path.join(folder, pointer(own).removeprefix("gitdir:").strip())
    if not os.path.exists(os.path.join(own, "HEAD")):
        return None
    common = pointer(os.path.join(own, "commondir"))
    return os.path.realpath(os.path.join(own, common)), bool(common)


def repository_around(path: str) -> tuple[str, str, bool] | None:
    """The top of the worktree, then as for `git_dir_at`."""
    folder = os.path.realpath(path)
    while True:
        parent, name = os.path.split(folder)
        # Our own store is a repository too, but it belongs to the one around it.
        if name != ".backstory" and (found := git_dir_at(folder)):
            return folder, *found
        if not name:
            return None
        folder = parent


def writer_of(git_dir: "str | os.PathLike[str]") -> str:
    writer = pointer(os.path.join(git_dir, POINTER))
    return writer if len(writer) == 32 and writer.isascii() and writer.isalnum() else ""


def is_copy(git_dir: str, of: str) -> bool:
    """A checkout that was moved keeps its writer. One that was copied must get its own."""
    return (
        git_dir != of and writer_of(of) == writer_of(git_dir) and not os.path.samefile(git_dir, of)
    )


def pointer(path: "str | os.PathLike[str]") -> str:
    """The content of a file that holds one name. Empty if it is missing."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).strip()
    except (FileNotFoundError, NotADirectoryError):
        return ""
