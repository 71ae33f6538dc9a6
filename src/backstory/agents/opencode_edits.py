"""Edits from the results of OpenCode's tools, and from its snapshots of the checkout."""

from collections import Counter

from backstory.agents.base import Json, mapping, mappings, string
from backstory.model import diffs
from backstory.model.edits import Edit, patched

_CHANGES = {"add": "add", "added": "add", "delete": "delete", "deleted": "delete"}


def of_tool(tool: str, args: Json, outcome: Json) -> list[Edit]:
    if tool in ("apply_patch", "patch"):
        patch = string(args.get("patchText"))
        asked = [line[1:] for line in patch.split("\n")]
        reported = [_patched(file, asked) for file in mappings(outcome.get("files"))]
        return reported or patched(patch, "")
    path = string(args.get("filePath"))
    if not path or tool not in ("write", "edit", "multiedit"):
        return []
    if tool == "write":
        hunks = diffs.whole_file(string(args.get("content")), "+")
        return [Edit(path, "update" if outcome.get("exists") else "add", hunks)]
    changes = mappings(args.get("edits")) or [args]
    olds, news = ([string(c.get(name)) for c in changes] for name in ("oldString", "newString"))
    file = {"diff": outcome.get("diff")} | mapping(outcome.get("filediff"))
    hunks = _hunks(file, "\n".join(olds + news).split("\n"))
    hunks = hunks or "\n".join(map(diffs.replacement, olds, news))
    return [Edit(path, "update" if any(olds) else "add", hunks)]


def of_snapshot(path: str, file: Json) -> Edit:
    """These patches have the whole file for context."""
    change = _CHANGES.get(string(file.get("status")), "update")
    return Edit(path, change, diffs.narrowed(_hunks(file, [])))


def _patched(file: Json, asked: list[str]) -> Edit:
    path, moved = string(file.get("filePath")), string(file.get("movePath"))
    change = _CHANGES.get(string(file.get("type")), "update")
    return Edit(moved or path, change, _hunks(file, asked), path if moved else "")


def _hunks(file: Json, asked: list[str]) -> str:
    if "after" in file:  # Earlier versions kept both whole files.
        return diffs.between(string(file.get("before")), string(file["after"]))
    return _indented(diffs.hunks_of(string(file.get("patch") or file.get("diff"))), asked)


def _indented(hunks: str, asked: list[str]) -> str:
    """A tool's diff lacks the indentation that all its lines share. The call's lines have it."""
    lines = hunks.split("\n")
    by_text: dict[str, set[str]] = {}
    for line in filter(str.strip, asked):
        by_text.setdefault(line.lstrip(), set()).add(line)
    votes = Counter(
        full.removesuffix(line[1:])
        for line in lines
        for full in by_text.get(line[1:].lstrip(), ())
        if full.endswith(line[1:])
    )
    indent = max(votes, key=lambda indent: (votes[indent], len(indent)), default="")
    return "\n".join(
        line[0] + indent + line[1:] if line[1:].strip() and line[0] in " +-" else line
        for line in lines
    )
