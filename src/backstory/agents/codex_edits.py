"""Edits from Codex's change reports."""

from backstory.agents.base import Json, mapping, string
from backstory.model import diffs
from backstory.model.edits import Edit

APPLIED = "Success. Updated the following files"


def reported(changes: Json) -> list[Edit]:
    edits = []
    for path, change in changes.items():
        kind = change.get("type")
        if kind is None:  # Early versions wrote {"update": {…}}.
            kind, change = next(iter(change.items()), ("update", {}))
        change = mapping(change)
        if kind in ("add", "delete"):
            hunks = diffs.whole_file(string(change.get("content")), "+" if kind == "add" else "-")
            edits.append(Edit(path, kind, hunks))
        else:
            hunks = diffs.hunks_of(string(change.get("unified_diff")))
            moved = string(change.get("move_path"))
            edits.append(Edit(moved or path, "update", hunks, path if moved else ""))
    return edits
