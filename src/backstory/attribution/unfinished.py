"""What a session leaves behind: open tasks, edits that a checkout lacks, and its own paths."""

import re
from collections import Counter
from collections.abc import Iterable, Set

from backstory.attribution.lines import Lines, keys_of
from backstory.model import diffs
from backstory.model import events as ev
from backstory.model.events import Event

_LISTS = ("todos", "plan")
_WORDING = ("content", "step", "description", "subject")
_CLOSED = ("completed", "cancelled", "deleted")
_ABSOLUTE = r"(?<![\w/:.~])(?:/[\w.@+-]+){2,}"


def open_tasks(events: Iterable[Event]) -> list[str]:
    """From the agent's own list, which is either restated whole or changed an item at a time."""
    tasks: dict[str, str] = {}
    created: dict[str, str] = {}
    for event in events:
        args = event.args if isinstance(event.args, dict) else {}
        if items := next((args[name] for name in _LISTS if isinstance(args.get(name), list)), None):
            tasks = {
                str(number): str(next(filter(None, map(item.get, _WORDING)), ""))
                for number, item in enumerate(items)
                if isinstance(item, dict) and item.get("status") not in _CLOSED
            }
        elif "taskId" in args and args.get("status") in _CLOSED:
            tasks.pop(str(args["taskId"]), None)
        elif "subject" in args:
            created[event.id] = str(args["subject"])
        elif event.call in created and (number := re.match(r"Task #(\d+)", event.text)):
            tasks[number[1]] = created[event.call]
    return list(filter(None, tasks.values()))


def lacking(edits: list[Event], file: Lines) -> list[tuple[Event, str]]:
    """Those of a session's edits to a file whose lasting lines are mostly not in it.

    With each comes the longest of those lines.
    """
    found, undone = [], {b""}
    for edit in reversed(edits):
        texts = diffs.signed(edit.text, "+")
        added = dict(zip(keys_of("\n".join(texts)), texts, strict=False))
        removed = set(keys_of("\n".join(diffs.signed(edit.text, "-"))))
        lasting = added.keys() - removed - undone
        absent = [added[key].strip() for key in sorted(lasting) if key not in file.stream]
        if 2 * len(absent) > len(lasting):
            found.append((edit, max(absent, key=len)))
        undone |= removed - added.keys()
    return found[::-1]


def checkout_in(events: Iterable[Event], files: Set[str], names: Set[str]) -> str | None:
    """The folder that the session ran in, from the absolute paths in what it said and ran.

    It is what comes before one of `files`, or else ends with one of `names`.
    """
    votes: Counter[str] = Counter()
    for event in events:
        text = event.searchable_text()[:4000] if event.kind != ev.EDIT else ""
        for path in re.findall(_ABSOLUTE, text):
            parts = path.rstrip(".").split("/")
            for cut in range(2, len(parts) + 1):
                is_file = "/".join(parts[cut:]) in files
                if is_file or parts[cut - 1] in names:
                    votes["/".join(parts[:cut])] += 5 if is_file else 1
    return next((folder for folder, _ in votes.most_common(1)), None)


def relative(text: str, checkout: str | None) -> str:
    if not checkout:
        return text
    start = rf"(?<![\w/.]){re.escape(checkout)}"
    return re.sub(
        rf"{start}(?![\w@+-]|\.\w)/?", lambda found: "" if found[0][-1] == "/" else ".", text
    )
