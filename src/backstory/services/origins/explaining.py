"""`why`: the story behind some lines, a file or a commit."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from backstory.attribution.code import Code
from backstory.attribution.lines import spans
from backstory.index.index import Index
from backstory.model.errors import BadUsage
from backstory.services import upkeep
from backstory.services.origins import blaming
from backstory.services.origins.blaming import Line
from backstory.services.origins.change_sets import changed_files
from backstory.services.origins.evidence import History
from backstory.services.origins.stories import Story, Teller
from backstory.services.origins.tracing import Trace
from backstory.services.project import Project

_RANGE = r"[:#]L?(\d{1,9})(?:[-–,]L?(\d{1,9})|:\d+)?:?"


class Target(NamedTuple):
    """With no path, a commit. With no first line, a whole file."""

    top: Path
    path: str | None
    first: int | None = None
    last: int | None = None
    revision: str | None = None


class Why(Struct):
    subject: str
    lines: int
    """How many were asked about, not counting blank ones."""
    traced: int
    stories: list[Story]
    """The one with most lines first."""
    more: int
    """Stories left out."""
    unknown: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    note: str | None = None


def target_of(typed: str, cwd: Path, revision: str | None = None) -> Target:
    """A file that exists wins, whatever its name looks like."""
    top, path = blaming.located(typed, cwd)
    if os.path.exists(top / path):
        return Target(top, path, revision=revision)
    if not (found := re.fullmatch(f"(?s)(.+?){_RANGE}", typed)):
        if revision is None and Code(top).commit(typed):
            return Target(top, None, revision=typed)
        return Target(top, path, revision=revision)
    # In `a:1:2`, the 2 is a column unless there is a file called `a:1`.
    longer = re.fullmatch(f"(?s)(.+){_RANGE}", typed)
    found = longer if longer and os.path.exists(cwd / longer[1]) else found
    first, last = sorted((int(found[2]), int(found[3] or found[2])))
    return Target(top, blaming.located(found[1], cwd)[1], first, last, revision)


def why(
    project: Project,
    target: Target,
    limit: int = 3,
    is_muted: Callable[[str, str], bool] = lambda _session, _actor: False,
) -> Why:
    """A muted person's lines count as unknown."""
    code = Code(target.top)

    def look(index: Index) -> Why:
        teller = Teller(History(project, index), is_muted)
        if target.path is None:
            return _of_commit(teller, code, code.known_commit(target.revision or "HEAD"), limit)
        return _of_file(teller, code, target, target.path, limit)

    return upkeep.read(project, look)


def _of_file(teller: Teller, code: Code, target: Target, path: str, limit: int) -> Why:
    commit, note = blaming.version_of(code, path, target.revision)
    asked = None if target.first is None else range(target.first - 1, target.last or 0)
    trace = Trace(teller.history, code, path, commit, asked)
    rows, subject = range(len(trace.texts)), path
    if asked is not None:
        if asked.start not in rows:
            raise BadUsage(
                f"{path} has no line {target.first}.", hint=f"Its lines are 1 to {len(rows)}."
            )
        rows = rows[asked.start : asked.stop]
        subject += f":{rows.start + 1}" + f"-{rows.stop}" * (len(rows) > 1)
    lines = blaming.lines_of(trace, rows)
    lines = [line for line in lines if line.text.strip()] or lines
    found = _told(teller, subject, {path: (trace, lines)}, limit, with_unknown=asked is not None)
    found.note = note
    return found


def _of_commit(teller: Teller, code: Code, commit: str, limit: int) -> Why:
    head, *parent = code.log("--first-parent", "-2", commit)
    files = list(changed_files(teller.history, code, parent[0] if parent else None, head))
    subject = f"{head.id[:8]} {head.subject}"
    found = _told(teller, subject, {f.change.path: (f.trace, f.lines) for f in files}, limit, False)
    told = {line.prompt_id for file in files for line in file.lines}
    for file in files:
        for origin in filter(teller.may_tell, file.removers):
            if origin.prompt_id not in told:
                told.add(origin.prompt_id)
                if limit and len(found.stories) >= limit:
                    found.more += 1
                else:
                    found.stories.append(teller.of_removal(file.change.path, origin))
    return found


def _told(
    teller: Teller,
    subject: str,
    files: dict[str, tuple[Trace | None, list[Line]]],
    limit: int,
    with_unknown: bool,
) -> Why:
    """One story for each prompt, and with `with_unknown` one for each commit's unknown lines."""
    groups: dict[tuple[bool, str | None], dict[Trace, list[Line]]] = {}
    unknown: dict[str, list[tuple[int, int]]] = {}
    count = traced = 0
    for path, (trace, lines) in files.items():
        untraced = []
        for line in lines:
            if not (is_known := teller.may_tell(line)):
                untraced.append(line.line)
            if trace and (is_known or with_unknown):
                key = is_known, (line.prompt_id or line.session) if is_known else line.commit
                groups.setdefault(key, {}).setdefault(trace, []).append(line)
        if untraced:
            unknown[path] = spans(untraced, trace.texts if trace else ())
        count, traced = count + len(lines), traced + len(lines) - len(untraced)
    order = sorted(groups, key=lambda key: (not key[0], -sum(map(len, groups[key].values()))))
    stories = [teller.of_lines(groups[key]) for key in order[: limit or None]]
    return Why(subject, count, traced, stories, len(order) - len(stories), unknown)
