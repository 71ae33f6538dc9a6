"""Exact diffs from the results of Claude Code's edit tools."""

from typing import Any

import msgspec
from msgspec import Struct

from backstory.agents.base import Json, mapping, string
from backstory.model import diffs
from backstory.model.edits import Edit

TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")


class _Hunk(Struct, rename="camel", gc=False):
    old_start: int
    old_lines: int
    new_start: int
    new_lines: int
    lines: list[str]


class _Outcome(Struct, rename="camel", gc=False):
    type: str = ""
    content: str | None = None
    structured_patch: list[_Hunk] | None = None
    original_file: str | None = None


_outcome = msgspec.json.Decoder(_Outcome | str | list[Any] | None).decode


def edit_of(tool: str, args: Json, result: msgspec.Raw, output: str) -> Edit:
    """Subagents record no result, so the call's arguments are the fallback."""
    path = string(args.get("file_path") or args.get("notebook_path"))
    outcome = _outcome(result)
    if not isinstance(outcome, _Outcome):
        outcome = _Outcome()
    original = outcome.original_file or ""
    content = string(args.get("content")) if outcome.content is None else outcome.content
    changes = [mapping(change) for change in args.get("edits") or [args]]
    olds = [string(change.get("old_string")) for change in changes]
    news = [string(change.get("new_string", change.get("new_source"))) for change in changes]
    if outcome.structured_patch:
        return Edit(
            path, "update", _hunks(outcome.structured_patch, [*olds, original], [*news, content])
        )
    if tool != "Write":
        return Edit(path, "update", "\n".join(map(diffs.replacement, olds, news)))
    created = outcome.type == "create" or output.startswith("File created")
    hunks = "" if content == original else diffs.whole_file(content, "+")
    return Edit(path, "add" if created else "update", hunks)


def _hunks(patch: list[_Hunk], olds: list[str], news: list[str]) -> str:
    """Claude's patch shows each leading tab as two spaces. Put back what the file holds."""
    tabbed = any(text.startswith("\t") or "\n\t" in text for text in olds + news if "\t" in text)
    before = _by_shown_form(olds) if tabbed else {}
    after = before | _by_shown_form(news) if tabbed else {}
    lines = []
    for hunk in patch:
        old, new = f"{hunk.old_start},{hunk.old_lines}", f"{hunk.new_start},{hunk.new_lines}"
        lines.append(f"@@ -{old} +{new} @@")
        if not tabbed:
            lines += hunk.lines
            continue
        for line in hunk.lines:
            sign, shown = line[:1], line[1:]
            real = (after if sign == "+" else before).get(shown)
            if real is None:  # Context in a file too large for Claude to record.
                depth = (len(shown) - len(shown.lstrip(" "))) // 2
                real = "\t" * depth + shown[2 * depth :]
            lines.append(sign + real)
    return "\n".join(lines)


def _by_shown_form(texts: list[str]) -> dict[str, str]:
    forms = {}
    for text in texts:
        for line in text.split("\n"):
            body = line.lstrip("\t")
            forms["  " * (len(line) - len(body)) + body] = line
    return forms
