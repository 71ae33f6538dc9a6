"""An edit's text is the hunks of a unified diff, with no file header."""

import re
from collections.abc import Iterator
from itertools import groupby

NO_NEWLINE = "\\ No newline at end of file"


def whole_file(content: str, sign: str) -> str:
    """The hunk that adds ("+") or removes ("-") all of `content`."""
    if not content:
        return ""
    body = content.removesuffix("\n")
    count = body.count("\n") + 1
    ranges = f"-0,0 +1,{count}" if sign == "+" else f"-1,{count} +0,0"
    ending = "" if content.endswith("\n") else f"\n{NO_NEWLINE}"
    return f"@@ {ranges} @@\n{sign}" + body.replace("\n", f"\n{sign}") + ending


def replacement(old: str, new: str) -> str:
    """A hunk for text replaced at an unknown place, hence with no line numbers."""
    import difflib

    before, after = _lines(old), _lines(new)
    lines = difflib.unified_diff(before, after, lineterm="", n=len(before) + len(after))
    return "\n".join(["@@", *list(lines)[3:]])


def between(before: str, after: str) -> str:
    """The hunks that turn one whole file into the other."""
    import difflib

    lines = difflib.unified_diff(_lines(before), _lines(after), lineterm="")
    return "\n".join(list(lines)[2:])


def narrowed(hunk: str) -> str:
    """A hunk that has a whole file for context, as hunks with three lines of it."""
    if not hunk.startswith(("@@ -1,", "@@ -1 ")) or "\n@@" in hunk:
        return hunk
    lines = hunk.split("\n")[1:]
    changed = [number for number, line in enumerate(lines) if line.startswith(("+", "-"))]
    wanted = {near for number in changed for near in range(number - 3, number + 4)}
    hunks, old, new = [], 0, 0
    for keep, run in groupby(enumerate(lines), lambda pair: pair[0] in wanted):
        body = [line for _, line in run]
        olds, news = (sum(line[:1] in (" ", sign) for line in body) for sign in "-+")
        if keep:
            hunks += [f"@@ -{old + bool(olds)},{olds} +{new + bool(news)},{news} @@", *body]
        old, new = old + olds, new + news
    return "\n".join(hunks)


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def hunks_of(patch: str) -> str:
    """Drop whatever precedes the first hunk."""
    start = 0 if patch.startswith("@@") else patch.find("\n@@") + 1 or len(patch)
    return patch[start:].removesuffix("\n")


def files_in(patch: str) -> Iterator[tuple[str, str]]:
    """The path and the hunks of each file in a unified diff."""
    pieces = re.split(r"(?m)^--- .*\n\+\+\+ (?:b/)?([^\t\n]+).*\n", patch)
    for path, hunks in zip(pieces[1::2], pieces[2::2], strict=True):
        yield path, hunks.partition("\ndiff --git ")[0].removesuffix("\n")


def signed(hunks: str, sign: str) -> list[str]:
    """The lines that are added ("+") or removed ("-")."""
    return [row[1:] for row in hunks.split("\n") if row[:1] == sign]


def first_numbers(hunk: str) -> tuple[int, int]:
    """Of its first line in the old file and in the new. Zeros if the agent recorded none."""
    found = re.match(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})", hunk)
    return (int(found[1]) or 1, int(found[2]) or 1) if found else (0, 0)


def undone(hunks: str) -> str:
    """The hunks that reverse these, but for their line numbers."""
    return re.sub(r"(?m)^[+-]", lambda sign: "-" if sign[0] == "+" else "+", hunks)


def line_counts(hunks: str) -> tuple[int, int]:
    """Lines added and lines removed."""
    return hunks.count("\n+"), hunks.count("\n-")
