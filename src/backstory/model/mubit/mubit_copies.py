"""What Codaph reads besides events: each prompt again, a summary, and each turn's diff."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from backstory.model import events as ev
from backstory.model.events import Event, Header
from backstory.model.mubit import codaph, mubit_keys
from backstory.model.mubit import mubit_records as records
from backstory.model.mubit.mubit_records import ID_PREFIX, SEARCH_TEXT, Copy, Metadata
from backstory.model.turns import by_file

_PART_LINES = 160


def of_prompt(header: Header, prompt: Event) -> tuple[str, Metadata]:
    """It has its event's id, by which Codaph knows that it is a copy."""
    metadata = records.of_session(header, prompt.actor, prompt.ts, Copy([prompt.id]))
    metadata.event_type = "prompt.submitted"
    metadata.payload = {"prompt": prompt.text[:SEARCH_TEXT], "source": "mubit_prompt_stream"}
    return ID_PREFIX + prompt.id, metadata


def summary_id(last_file: Iterable[Event]) -> str:
    return mubit_keys.copy_id(_snapshot(last_file))


def summary(id_: str, header: Header, events: Sequence[Event], run_id: str) -> Metadata:
    """`run_id` tells our own pulls where the events are."""
    edits = [event for event in events if event.kind == ev.EDIT]
    item = {
        "type": "codaph_session_summary",
        "snapshot_id": id_[-16:],
        "session_id": header.session,
        "run_id": run_id,
        "prompt_count": sum(event.kind == ev.PROMPT for event in events),
        "file_count": len({edit.path for edit in edits}),
        "token_estimate": sum(len(event.text) for event in events) // 4,
        "files": _files(edits),
    }
    return _derived(header, events[-1], edits, codaph.SUMMARY, item)


def diff_parts(header: Header, events: Sequence[Event]) -> Iterator[tuple[str, Metadata]]:
    turns: list[tuple[Event, list[Event]]] = []
    for event in events:
        if event.kind == ev.PROMPT:
            turns.append((event, []))
        elif event.kind == ev.EDIT and turns:
            turns[-1][1].append(event)
    for number, (prompt, edits) in enumerate(turns, 1):
        lines = [
            line[:SEARCH_TEXT]
            for edit in edits
            for line in (f"--- a/{edit.old_path or edit.path}", f"+++ b/{edit.path}", *_rows(edit))
        ]
        starts, snapshot = range(0, len(lines), _PART_LINES), _snapshot([prompt, *edits])
        for index, start in enumerate(starts):
            item = {
                "type": "codaph_prompt_diff_part",
                "snapshot_id": snapshot,
                "prompt_id": number,
                "prompt_event_id": ID_PREFIX + prompt.id,
                "part_index": index,
                "part_count": len(starts),
                "truncated": any(len(line) == SEARCH_TEXT for line in lines[start:][:_PART_LINES]),
                "lines": lines[start : start + _PART_LINES],
            }
            item |= {} if index else {"files": _files(edits)}
            id_ = mubit_keys.copy_id(snapshot, index)
            yield id_, _derived(header, prompt, edits, codaph.DIFF_PART, item)


def _rows(edit: Event) -> list[str]:
    return edit.text.split("\n") if edit.text else []


def _derived(
    header: Header, at: Event, edits: list[Event], event_type: str, item: dict[str, Any]
) -> Metadata:
    metadata = records.of_session(header, at.actor, at.ts, Copy([edit.id for edit in edits]))
    metadata.thread_id, metadata.event_type, metadata.payload = None, event_type, {"item": item}
    return metadata


def _files(edits: list[Event]) -> list[dict[str, Any]]:
    return [{"path": it.path, "plus": it.added, "minus": it.removed} for it in by_file(edits)]


def _snapshot(events: Iterable[Event]) -> str:
    return records.digest("".join(event.id for event in events).encode())[:16]
