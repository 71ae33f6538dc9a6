"""Edits, as the arguments of agents' tools give them."""

import posixpath
from typing import Any

from msgspec import Struct

from backstory.model import diffs
from backstory.model.events import strings_in

BEGIN, END = "*** Begin Patch", "*** End Patch"
_CHANGES = {"*** Add File": "add", "*** Update File": "update", "*** Delete File": "delete"}
_TOOLS = {
    **dict.fromkeys(("write", "writefile", "create", "createfile"), "add"),
    **dict.fromkeys(("delete", "deletefile"), "delete"),
    **dict.fromkeys(("edit", "multiedit", "editfile", "replace", "searchreplace"), "update"),
    **dict.fromkeys(("strreplace", "multistrreplace", "notebookedit", "editnotebook"), "update"),
}
_PATHS = ("file_path", "filePath", "path", "target_file", "notebook_path", "target_notebook")
_CONTENT = ("content", "contents", "file_text")
_OLD = ("old_string", "oldString", "old_str", "oldText")
_NEW = ("new_string", "newString", "new_str", "newText", "new_source")


class Edit(Struct):
    path: str
    change: str
    hunks: str
    old_path: str = ""


def change_made_by(tool: str) -> str:
    """Empty for a tool that is not known to edit."""
    return _TOOLS.get(tool.lower().replace("_", ""), "")


def asked_for(tool: str, args: Any) -> tuple[list[Edit], Any]:
    """The edits that a call makes if it succeeds, and its arguments less what they repeat."""
    if "patch" in tool.lower() and (text := next((t for t in strings_in(args) if BEGIN in t), "")):
        return patched(text, ""), {"patch": without_patch(text)}
    change = change_made_by(tool)
    if not change or not (path := _first(args, _PATHS)):
        return [], args
    if change == "add":
        hunks = diffs.whole_file(_first(args, _CONTENT), "+")
    else:
        steps = args["edits"] if isinstance(args.get("edits"), list) else [args]
        pairs = ((_first(step, _OLD), _first(step, _NEW)) for step in steps)
        hunks = "\n".join(diffs.replacement(old, new) for old, new in pairs if old or new)
    return [Edit(path, change, hunks)], without_repeats(args)


def without_repeats(args: dict[str, Any], *patches: str) -> dict[str, Any]:
    """An edit call's arguments, less those that its diff repeats. `patches` names more of them."""
    repeated = ("edits", *_CONTENT, *_OLD, *_NEW, *patches)
    return {name: value for name, value in args.items() if name not in repeated}


def _first(args: Any, names: tuple[str, ...]) -> str:
    values = map(args.get, names) if isinstance(args, dict) else ()
    return next((value for value in values if isinstance(value, str)), "")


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
