"""The lines that a commit or a branch adds, each with its origin."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from backstory.attribution.claims import Bid, Window
from backstory.attribution.code import Code, Commit, FileChange
from backstory.attribution.lines import Lines, keys_of
from backstory.attribution.sketches import removes, sharing_runs
from backstory.index import provenance
from backstory.model import diffs
from backstory.model.errors import BadUsage, NotFound
from backstory.services.origins.blaming import Line, Origin, lines_of, origin_of
from backstory.services.origins.evidence import History
from backstory.services.origins.sifting import evidence_in, sketches_of
from backstory.services.origins.tracing import Trace, lines_in

# Such files are traced only in case their code was moved, and a vendored library has thousands.
_MOST_UNEDITED = 100


class ChangedFile(NamedTuple):
    change: FileChange
    trace: Trace | None
    lines: list[Line]
    """Those added, but for blank ones and those that an earlier change wrote."""
    removers: list[Origin]
    """The edits that took out more than they put in, of the lines that are gone."""


def changed_files(
    history: History, code: Code, base: Commit | None, head: Commit
) -> Iterator[ChangedFile]:
    unedited = 0
    for change in code.changes(base.id if base else None, head.id):
        is_edited = bool(provenance.writes_to(history.catalogue, change.path, limit=1))
        unedited += not is_edited
        trace, rows = None, [number - 1 for number in change.added]
        lines = [Line(number, "", None) for number in change.added]
        if not (is_edited or unedited <= _MOST_UNEDITED):
            yield ChangedFile(change, None, lines, [])
            continue
        before = lines_in(code, change.old_path, base.id) if base and change.removed else Lines([])
        with suppress(BadUsage, NotFound):  # It is too large, or a submodule.
            if rows:
                trace = Trace(history, code, change.path, head.id, set(rows))
                lines = [line for line in lines_of(trace, rows) if line.text.strip()]
        if base:
            lines = [line for line in lines if not _is_carried_over(line, before, base)]
        yield ChangedFile(
            change, trace, lines, list(_removers(history, code, change, before, head))
        )


def _is_carried_over(line: Line, before: Lines, base: Commit) -> bool:
    """Moved or reformatted, so that git shows it as added."""
    is_older = line.ts is not None and line.ts.timestamp() < base.committed
    return is_older and keys_of(line.text)[0] in before.stream and bool(before.keys)


def _removers(
    history: History, code: Code, change: FileChange, before: Lines, head: Commit
) -> Iterator[Origin]:
    """Undone, an edit that removed lines is one that wrote them into the old file."""
    gone = {number - 1 for number in change.removed}
    windows = [Window(head.committed, head.committed, head.committed)] * len(before.keys)
    sketches = sketches_of(history, code, change.old_path) if before.keys else []
    reverses = [sketch._replace(runs=sketch.undone) for sketch in sketches]
    evidence = evidence_in(history, sharing_runs(reverses, before, range(len(before.keys))))
    for each in sorted(evidence, key=lambda each: -each.time):
        if gone and removes(each.write):
            undone = each._replace(write=each.write._replace(hunks=diffs.undone(each.write.hunks)))
            if rows := gone & {before.rows[line] for line in Bid(undone, before).within(windows)}:
                gone -= rows
                yield origin_of(history, history.records([each.key])[each.key])
