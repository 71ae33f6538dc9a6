"""Matching the paths that people type against the paths in history."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache


def path_matcher(pattern: str) -> Callable[[str], bool]:
    """Matches a path, its ending, a folder above it, or a glob."""
    wanted = pattern.removeprefix("./").strip("/")

    @cache
    def matches(path: str) -> bool:
        # `app/[id].tsx` is a name before it is a glob.
        return (
            wanted == "." or f"/{wanted}/" in f"/{path}/" or fnmatchcase(f"/{path}", f"*/{wanted}")
        )

    return matches
