"""Matching the paths that people type against the paths in history."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache


def path_matcher(pattern: str) -> Callable[[str], bool]:
    """Matches a path, its ending, a folder above it, or a glob."""
    wanted = _trimmed(pattern)

    @cache
    def matches(path: str) -> bool:
        # `app/[id].tsx` is a name before it is a glob.
        return (
            wanted == "." or f"/{wanted}/" in f"/{path}/" or fnmatchcase(f"/{path}", f"*/{wanted}")
        )

    return matches


def literal_start(pattern: str) -> str:
    """Text that is in every path that matches. It is valid Unicode, whatever was typed."""
    return re.split(r"[*?\[\ud800-\udfff]|^\.$", _trimmed(pattern))[0]


def _trimmed(pattern: str) -> str:
    return pattern.removeprefix("./").strip("/")
