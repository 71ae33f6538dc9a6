"""What the real CLIs wrote, against what the scripted model is known to have served."""

import json
import shutil
import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import pytest
import zstandard

from backstory.agents import transcripts as found

SAMPLES = Path(__file__).parents[1] / "samples"
SCENARIOS = sorted(str(p.parent.relative_to(SAMPLES)) for p in SAMPLES.glob("*/*/expected.json"))
LINE_BY_LINE = ["claude", "codex", "gemini", "copilot"]
MARKS = ("MARK_copilot", "chatmessage_", "MARK_opencode")


def lay_out(person, scenario):
    """Returns each transcript with its content, as if the agent had run in this checkout."""
    shutil.copytree(SAMPLES / scenario / "home", person.home, dirs_exist_ok=True)
    transcripts = {}
    for sample in (SAMPLES / scenario / "home").rglob("*"):
        path = person.home / sample.relative_to(SAMPLES / scenario / "home")
        if path.suffix == ".db":
            with closing(sqlite3.connect(path)) as db, db:
                for table, name in (
                    ("session", "directory"),
                    ("message", "data"),
                    ("part", "data"),
                ):
                    moved = f"replace({name}, '/home/shop', ?)"
                    db.execute(f"UPDATE {table} SET {name} = {moved}", [str(person.repo)])
        elif path.is_file():
            data = path.read_bytes().replace(b"/home/shop", bytes(person.repo))
            hashes = (sha256(p).hexdigest().encode() for p in (b"/home/shop", bytes(person.repo)))
            path.write_bytes(data := data.replace(*hashes))
            if ".jsonl" in path.name:
                transcripts[path] = data
    return transcripts


def sees_shell(scenario):
    return scenario.startswith("opencode")


def check(person, scenario):
    expected = json.loads((SAMPLES / scenario / "expected.json").read_text())
    sessions = person.sessions()
    assert sorted(sessions) == sorted(session["id"] for session in expected["sessions"])
    for wanted in expected["sessions"]:
        session = sessions[wanted["id"]]
        prompts = [event["text"] for event in person.events(wanted["id"], "prompt")]
        tokens = dict(wanted["tokens"])
        tokens["output"] = tokens.pop("output_including_reasoning")
        assert prompts == wanted["human_prompts"]
        assert session["prompts"] == len(prompts)
        by_shell = expected["files_changed_by_shell"] if sees_shell(scenario) else []
        by_shell = by_shell if wanted["kind"] == "main" else []
        assert session["files"] == sorted(wanted["files_changed_by_edit_tools"] + by_shell)
        assert session["tokens"] == tokens
        assert session["model_calls"] == wanted["model_calls"]
        assert session["parent"] == wanted["parent"]
        assert (session["relation"] or "main") == wanted["kind"]
        assert session["agent"] == expected["agent"]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_discovered_sample_is_read_right(alice, scenario):
    lay_out(alice, scenario)
    report = alice.init()["imported"]
    assert (report["problems"], report["unknown_records"]) == ([], 0)
    check(alice, scenario)
    for injected in ("SessionStart_", "UserPromptSubmit_", "BeforeAgent_", "AfterTool_", *MARKS):
        assert alice.holds(injected) == []


@pytest.mark.parametrize("agent", LINE_BY_LINE)
def test_named_files_are_read_right_in_any_order(alice, agent):
    alice.init()
    for path in sorted((SAMPLES / agent / "full/home").rglob("*.jsonl*")):
        alice.run("import", path)
    check(alice, f"{agent}/full")


@pytest.mark.parametrize("agent", LINE_BY_LINE)
def test_reading_as_the_file_grows_equals_reading_it_whole(alice, agent):
    transcripts = lay_out(alice, f"{agent}/full")
    alice.init("--no-import")
    for path in transcripts:
        path.unlink()
    # Largest first, because a session exists before its fork or subagent does.
    for path, data in sorted(transcripts.items(), key=lambda item: -len(item[1])):
        for step in range(1, 8):
            path.write_bytes(data[: len(data) * step // 7])
            assert alice.imported()["damaged_lines"] == 0
    check(alice, f"{agent}/full")
    assert alice.imported("--full")["events"] == 0


@pytest.mark.parametrize("agent", LINE_BY_LINE)
def test_byte_order_mark_crlf_and_blank_lines_change_nothing(alice, agent):
    for path, data in lay_out(alice, f"{agent}/full").items():
        path.write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n").rstrip())
    assert alice.init()["imported"]["problems"] == []
    check(alice, f"{agent}/full")


@pytest.mark.parametrize("agent", ["opencode", "copilot"])
def test_named_folder_is_read_right(alice, agent):
    alice.init()
    assert alice.imported(SAMPLES / agent / "full/home")["problems"] == []
    check(alice, f"{agent}/full")


@pytest.mark.parametrize("agent", [*LINE_BY_LINE, "opencode"])
def test_a_sessions_sources_are_those_that_discovery_gives(alice, agent):
    for scenario in ("basic", "full"):
        lay_out(alice, f"{agent}/{scenario}")
    every = [(s, found.identify(s)[1].session) for s in found.discover({}, alice.home)]
    sessions = json.loads((SAMPLES / agent / "full/expected.json").read_text())["sessions"]
    for session in (s["id"] for s in sessions if s["kind"] != "subagent"):
        family = [s["id"] for s in sessions if (s["kind"], s["parent"]) == ("subagent", session)]
        wanted = sorted((s for s, id_ in every if id_ in (session, *family)), key=repr)
        assert wanted
        for hint in ("", "/gone/away.jsonl", wanted[0].path):
            assert (
                sorted(found.of_session(agent, session, hint, {}, alice.home), key=repr) == wanted
            )
    for nonsense in ("", "*", "../x", "unknown"):
        assert found.of_session(agent, nonsense, "", {}, alice.home) == []


def test_codex_file_compressed_later_is_not_doubled(alice):
    transcripts = lay_out(alice, "codex/full")
    for path, data in transcripts.items():
        path.write_bytes(data[: len(data) // 2])
    alice.init()
    for path, data in transcripts.items():
        path.unlink()
        path.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(data))
    alice.run("import")
    check(alice, "codex/full")


@pytest.mark.parametrize("scenario", [s for s in SCENARIOS if not s.endswith("full")])
def test_diffs_are_exact_and_every_step_is_told_once(alice, scenario):
    lay_out(alice, scenario)
    alice.init()
    session = next(s for s in alice.sessions().values() if s["prompts"])["id"]
    events = alice.events(session)
    edits = [(e["path"], e["change"], e["text"]) for e in events if e["kind"] == "edit"]
    assert edits[0] == (
        "greet.py",
        "add",
        '@@ -0,0 +1,2 @@\n+def greet(name):\n+    return "Hello, " + name',
    )
    assert edits[1][:2] == ("app.py", "update")
    assert "\n-RETRIES = 1\n+RETRIES = 3\n DELAY = 0.5" in edits[1][2]
    by_shell = [("build.log", "add", "@@ -0,0 +1,1 @@\n+built")]
    assert edits[2:] == (by_shell if sees_shell(scenario) else [])
    answers = [e["text"] for e in events if e["kind"] == "answer" and "Mock side" not in e["text"]]
    assert answers == ["Creating greet.py.", "Added greet.py and raised RETRIES to 3."]
    thoughts = [e["text"] for e in events if e["kind"] == "reasoning"]
    assert sum("A greeting module is needed first." in text for text in thoughts) == 1
    commands = [e for e in events if e["kind"] == "call" and "echo built" in str(e["args"])]
    assert len(commands) == 1
    assert "built" in next(e["text"] for e in events if e.get("call") == commands[0]["id"])
