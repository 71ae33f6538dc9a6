"""Edits from the results of Copilot CLI's tools."""

import re
from typing import Any

from backstory.agents.base import Json, mapping, string
from backstory.model import diffs
from backstory.model.edits import Edit, patched
from backstory.model.events import strings_in

_CHANGES = {"create": "add", "delete": "delete"}


def of_tool(tool: str, args: Any, shown: str, confirmed: list[Json]) -> list[Edit]:
    """`shown` is a git-style diff, which reads have too. Early versions have no `confirmed`."""
    edits = _asked(tool, args) or [
        Edit(string(file.get("path")), _CHANGES.get(string(file.get("kind")), "update"), "")
        for file in confirmed
    ]
    sections = re.split(r"^diff --git ", shown, flags=re.M)[1:] if edits else []
    for edit in edits:
        if edit.change == "add" and edit.hunks:
            continue
        ending = "/" + edit.path.replace("\\", "/").lstrip("/")
        named = (s for s in sections if len(edits) == 1 or s.partition("\n")[0].endswith(ending))
        edit.hunks = diffs.hunks_of(next(named, "").rstrip("\n")) or edit.hunks
    return edits


def _asked(tool: str, args: Any) -> list[Edit]:
    if tool == "apply_patch":
        return patched("\n".join(strings_in(args)), "")
    args = mapping(args)
    path, action = string(args.get("path")), tool
    if tool == "str_replace_editor":
        action = string(args.get("command"))
    if path and action == "create":
        return [Edit(path, "add", diffs.whole_file(string(args.get("file_text")), "+"))]
    if path and action in ("edit", "str_replace", "insert"):
        old, new = string(args.get("old_str")), string(args.get("new_str"))
        return [Edit(path, "update", diffs.replacement(old, new))]
    return []
