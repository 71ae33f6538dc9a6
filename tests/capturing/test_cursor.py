"""Cursor's agent transcripts."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from copies import lines, write

CHAT = "0b5e1c3a-7d42-4f6e-9a10-2c8d5e7f9b31"
PATCH = "*** Begin Patch\n*** Update File: b.py\n@@\n-b = 1\n+b = 2\n*** End Patch"
ENDED = {"type": "turn_ended", "status": "success"}


def asked(text, time="3:29 PM (UTC+5:30)"):
    stamp = f"<timestamp>Saturday, Jul 4, 2026, {time}</timestamp>\n"
    text = f"{stamp}<user_query>\n{text}\n</user_query>"
    return {"role": "user", "message": {"content": [{"type": "text", "text": text}]}}


def did(text, **calls):
    blocks = [{"type": "tool_use", "name": name, "input": args} for name, args in calls.items()]
    return {"role": "assistant", "message": {"content": [{"type": "text", "text": text}, *blocks]}}


def transcript(person, cwd, name=f"{CHAT}/{CHAT}"):
    slug = re.sub("[^A-Za-z0-9]+", "-", str(cwd)).strip("-")
    return person.home / f".cursor/projects/{slug}/agent-transcripts/{name}.jsonl"


def test_a_chat_is_found_placed_and_followed(alice):
    change = {"path": f"{alice.repo}/a.py", "old_string": "a = 1", "new_string": "a = 2"}
    rows = [asked("Café menu"), did("On it.\n\n[REDACTED]", StrReplace=change, ApplyPatch=PATCH)]
    path = write(transcript(alice, alice.repo), lines([*rows, ENDED]))
    write(transcript(alice, alice.repo, f"{CHAT}/subagents/h1"), lines([asked("Look around")]))
    write(transcript(alice, alice.checkout("other"), "x/x"), lines([asked("Not ours")]))
    alice.init()
    # The next prompt takes the place of the marker.
    path.write_text(lines([*rows, asked("Thanks", "12:05 AM (UTC-11)"), did("[REDACTED]"), ENDED]))
    assert alice.imported()["events"] == 1
    sessions = alice.sessions()
    assert {id_: (s["prompts"], s["parent"]) for id_, s in sessions.items()} == {
        CHAT: (2, None),
        "h1": (0, CHAT),
    }
    events = alice.events(CHAT)
    assert [e["ts"][:16] for e in events if e["kind"] == "prompt"] == [
        "2026-07-04T09:59",
        "2026-07-04T11:05",
    ]
    assert [(e.get("path"), e["text"]) for e in events if e["kind"] in ("answer", "edit")] == [
        (None, "On it."),
        ("a.py", "@@\n-a = 1\n+a = 2"),
        ("b.py", "@@\n-b = 1\n+b = 2"),
    ]


@pytest.mark.parametrize("evidence", ["none", "a tool's path", "the chat's note"])
def test_two_folders_with_one_name_are_told_apart_or_left(alice, evidence):
    ours, _ = alice.checkout("a/b"), alice.checkout("a-b")
    reply = did("Done", Read={"path": f"{ours}/x.py"}) if "tool" in evidence else did("Done")
    write(transcript(alice, ours), lines([asked("Hello"), reply]))
    if "note" in evidence:
        write(alice.home / f".cursor/chats/f0/{CHAT}/meta.json", json.dumps({"cwd": str(ours)}))
    assert alice.init(cwd=ours)["sessions"] == (evidence != "none")


def test_a_prompt_reworded_or_an_answer_regenerated_within_the_minute_is_kept(alice):
    path = write(transcript(alice, alice.repo), lines([asked("Add tea"), did("Tea")]))
    alice.init()
    write(path, lines([asked("Add coffee"), did("Coffee")]))
    alice.run("import")
    write(path, lines([asked("Add coffee"), did("Mocha")]))
    alice.run("import")
    texts = {event["text"] for event in alice.events(CHAT)}
    assert texts == {"Add tea", "Tea", "Add coffee", "Coffee", "Mocha"}


def test_chats_in_forms_that_are_not_read_are_reported(alice):
    repo = alice.checkout("café shop")
    path = write(transcript(alice, repo), lines([asked("Read")]))
    for name in (CHAT, "older"):
        write(path.parent.with_name(f"{name}.txt"), "user:\nHello\n")
    folder = alice.home / ".config/Cursor/User/workspaceStorage/1f"
    write(folder / "workspace.json", json.dumps({"folder": repo.as_uri()}))
    chats = [{"composerId": id_, "name": "Chat"} for id_ in (CHAT, "older", "a", "b")]
    listing = json.dumps({"allComposers": [*chats, {"composerId": "draft"}]})
    with closing(sqlite3.connect(folder / "state.vscdb")) as db, db:
        db.execute("CREATE TABLE ItemTable (key TEXT, value BLOB)")
        db.execute("INSERT INTO ItemTable VALUES ('composer.composerData', ?)", [listing])
    warned = alice.run("init", "--no-auto-sync", cwd=repo).stderr
    found = re.findall(r"Cursor keeps (\d).*/(.*)", warned)
    assert sorted(found) == [("1", "agent-transcripts"), ("2", "state.vscdb")]
    assert alice.run("doctor", cwd=repo).stdout.count("Cursor keeps") == 2
