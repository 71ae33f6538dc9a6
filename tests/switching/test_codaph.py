"""Codaph's envelopes as sessions."""

import json
from pathlib import Path

from backstory.model.mubit import codaph

SAMPLE = Path(__file__).parents[1] / "samples/switching/codaph/dot-codaph/events"
PATCH = "*** Begin Patch\n*** Update File: app.py\n@@\n-a = 1\n+a = 2\n*** End Patch"


def sample():
    lines = next(SAMPLE.rglob("*.jsonl")).read_text().splitlines()
    return [codaph.envelope(json.loads(line)) for line in lines]


def made(*items, source="codex_history", **fields):
    rows = [
        {"eventId": f"e{n}", "sessionId": "s", "ts": f"2026-03-03T10:00:{n:02}Z", "source": source}
        | ({"eventType": "item.completed", "payload": {"item": item}} if "type" in item else item)
        | fields
        for n, item in enumerate(items)
    ]
    return [codaph.envelope(row) for row in rows]


def prompt(text):
    return {"eventType": "prompt.submitted", "payload": {"prompt": text}}


def test_folded_calls_become_calls_results_and_diffs():
    (told,) = codaph.sessions_in(sample())
    assert (told.agent, told.cwd, {e.actor for e in told.events}) == (
        "claude",
        "/srv/demo",
        {"alice"},
    )
    assert [e.kind for e in told.events] == ["prompt", "answer", "call", "result", "edit", "answer"]
    assert told.events[4].text == "@@\n import time\n+MAX_RETRIES = 3"
    assert told.header("p", "w").via == "codaph"


def test_repeats_and_cut_copies_change_nothing():
    cut = sample()
    for each in cut:
        each.payload = {}
    assert codaph.sessions_in([*cut, *sample(), *cut]) == codaph.sessions_in(sample())


def test_a_patch_counts_once_and_only_if_it_applied():
    call = {"type": "tool_call", "name": "apply_patch", "arguments": json.dumps({"input": PATCH})}
    change = {"type": "file_change", "changes": [{"path": "app.py", "kind": "update"}]}
    failed = {"type": "tool_result", "output": "apply_patch verification failed"}
    applied = {"type": "tool_result", "output": "Success."}
    answer = {"type": "agent_message", "text": "Done."}
    steps = prompt("Go"), call, change, failed, call, change, applied, change, answer, answer
    (told,) = codaph.sessions_in(made(*steps))
    assert [e.text for e in told.events if e.kind == "edit"] == ["@@\n-a = 1\n+a = 2"]
    assert [e.text for e in told.events if e.kind == "answer"] == ["Done."]


def test_derived_events_stand_in_for_edits_under_the_authors_name():
    lines = ["FILE + app.py", "--- a/app.py", "+++ b/app.py", "@@", "-a = 1", "+a = 2"]
    part = {"prompt_event_id": "e0", "part_index": 0, "lines": lines, "files": [{"path": "app.py"}]}
    summary = {"files": [{"path": "app.py"}, {"path": "b.py"}]}
    envelopes = made(
        prompt("Go") | {"actorId": "alice"},
        {"eventType": codaph.DIFF_PART, "payload": {"item": part}, "actorId": "pusher"},
        {"eventType": codaph.SUMMARY, "payload": {"item": summary}, "actorId": "pusher"},
    )
    (told,) = codaph.sessions_in(envelopes)
    assert [(e.path, e.text, e.actor) for e in told.events[1:]] == [
        ("app.py", "@@\n-a = 1\n+a = 2", "alice"),
        ("b.py", "", "alice"),
    ]


def test_a_launched_run_takes_the_agents_own_id():
    started = {"eventType": "thread.started", "threadId": "thread-1"}
    (told,) = codaph.sessions_in(made(prompt("Go"), started, source="codex_exec"))
    assert (told.session, told.agent) == ("thread-1", "codex")


def test_what_is_no_envelope_is_refused():
    assert made(prompt("Go"), sessionId="x" * 999) == made(prompt("Go"), ts="soon") == [None]
    assert codaph.envelope([]) is None
