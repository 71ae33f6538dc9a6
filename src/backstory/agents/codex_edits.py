"""Edits from Codex's change reports and from its own patch language."""

import posixpath

from backstory.agents.base import Edit, Json, mapping, string
from backstory.model import diffs

BEGIN, END = "*** Begin Patch", "*** End Patch"
APPLIED = "Success. Updated the following files"
_CHANGES = {"*** Add File": "add", "*** Update File": "update", "*** Delete File": "delete"}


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


def patched(text: str, cwd: str) -> list[Edit]:
    """The edits of every patch in `text`. The language has no line numbers."""
    edits: list[tuple[Edit, list[str]]] = []
    inside = False
    for line in text.split("\n"):
        marker, _, name = line.partition(": ")
        if not inside:
            inside = line.rstrip().endswith(BEGIN)
        elif line.startswith(END):
            inside = False
        elif marker in _CHANGES:
            edits.append((Edit(posixpath.join(cwd, name.strip()), _CHANGES[marker], ""), []))
        elif edits and marker == "*** Move to":
            edit = edits[-1][0]
            edit.old_path, edit.path = edit.path, posixpath.join(cwd, name.strip())
        elif edits and not line.startswith("*** "):
            edits[-1][1].append(line or " ")
    for edit, lines in edits:
        if lines and not lines[0].startswith("@@"):
            lines.insert(0, f"@@ -0,0 +1,{len(lines)} @@" if edit.change == "add" else "@@")
        edit.hunks = "\n".join(lines)
    return [edit for edit, _ in edits]


def without_patch(text: str) -> str:
    """A call's text, less the patch that its edits repeat."""
    start, end = text.find(BEGIN), text.find(END)
    return text if not 0 <= start < end else f"{text[:start]}[patch]{text[end + len(END) :]}"
