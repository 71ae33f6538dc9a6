"""A database that is being written, and OpenCode's other ways of holding a session."""

import json
import sqlite3
from contextlib import closing

import pytest
from test_samples import SAMPLES, check, lay_out

from backstory.agents import opencode_edits
from backstory.agents.opencode_records import Message
from backstory.model import diffs

MAIN, FORK = "ses_d2aafafb1ffe779EmkY7MThDzh", "ses_d2aaf241dffeMFglSh8Y58duBy"
LATER = 1798876000000
DONE = {"start": LATER + 2, "end": LATER + 3}


@pytest.fixture
def path(alice):
    lay_out(alice, "opencode/full")
    return alice.home / ".local/share/opencode/opencode.db"


@pytest.fixture
def db(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        yield connection


def write(db, message, created, data, *parts):
    """As OpenCode does, this leaves the session's own row alone."""
    now = db.execute("SELECT max(time_updated) + 1 FROM message").fetchone()[0]
    data["time"] = {"created": created} | data.get("time", {})
    row = message, MAIN, created, max(now, created), json.dumps(data)
    db.execute("REPLACE INTO message VALUES (?, ?, ?, ?, ?)", row)
    for number, part in enumerate(parts):
        values = f"{message}-{number}", *row[:4], json.dumps(part)
        db.execute("REPLACE INTO part VALUES (?, ?, ?, ?, ?, ?)", values)


def prompt(db, text, **more):
    write(db, "u", LATER, {"role": "user", **more}, {"type": "text", "text": text})


def answer(db, *parts, **more):
    write(db, "a", LATER + 1, {"role": "assistant", "parentID": "u", **more}, *parts)


def tool(name, args, output="", **outcome):
    state = {"status": "completed", "input": args, "output": output, "time": DONE}
    return {"type": "tool", "tool": name, "callID": name, "state": state | {"metadata": outcome}}


def texts(person, kind):
    return [event["text"] for event in person.events(MAIN, kind)]


@pytest.mark.parametrize("older", [False, True])
def test_a_streaming_answer_is_stored_once_and_whole(alice, db, older):
    db.execute("PRAGMA journal_mode = WAL")
    if older:
        db.executescript("DROP TABLE event; DROP TABLE event_sequence; DROP TABLE session_message")
    alice.init()
    before = alice.sessions()[MAIN]
    prompt(db, "Count the zebras")
    running = {"type": "tool", "tool": "bash", "callID": "bash", "state": {"status": "pending"}}
    answer(db, {"type": "text", "text": "There ar", "time": {"start": LATER + 2}}, running)
    report = alice.imported()
    assert (report["transcripts"], report["events"]) == (1, 1)
    answer(
        db,
        {"type": "text", "text": "There are nine.", "time": DONE},
        tool("bash", {"command": "wc zebras"}, "9"),
        time={"completed": LATER + 4},
        tokens={"input": 5},
    )
    assert alice.imported()["events"] == 4
    assert texts(alice, "answer")[-1] == "There are nine."
    assert alice.sessions()[MAIN]["tokens"]["input"] == before["tokens"]["input"] + 5
    assert alice.imported()["transcripts"] == alice.imported("--full")["events"] == 0


def test_an_abandoned_answer_is_kept_once_the_session_goes_on(alice, db):
    prompt(db, "Count the zebras")
    answer(db, {"type": "text", "text": "There ar", "time": {"start": LATER + 2}})
    alice.init()
    write(db, "b", LATER + 9, {"role": "assistant", "parentID": "u"})
    alice.run("import")
    assert texts(alice, "answer")[-1] == "There ar"


def test_a_closed_database_is_left_as_it_was(alice, path, db):
    db.execute("PRAGMA journal_mode = WAL")
    db.close()
    before = path.read_bytes()
    alice.init()
    check(alice, "opencode/full")
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_a_locked_database_is_named_and_read_later(alice, db):
    db.executescript("BEGIN EXCLUSIVE; UPDATE session SET slug = 'x'")
    assert "locked" in alice.init()["imported"]["problems"][0]["message"]
    db.execute("ROLLBACK")
    assert alice.imported()["problems"] == []
    check(alice, "opencode/full")
    assert "opencode.db" not in alice.run("doctor").stdout


@pytest.mark.parametrize("kept", [0, 5000])
def test_a_damaged_database_is_named_and_stops_nothing(alice, path, kept):
    path.write_bytes(path.read_bytes()[:kept] + b"x" * 9000)
    alice.chat("s1").prompt("hello")
    assert [problem["path"] for problem in alice.init()["imported"]["problems"]] == [str(path)]
    assert list(alice.sessions()) == ["s1"]


def test_a_damaged_row_costs_only_itself(alice, db):
    db.execute("UPDATE part SET data = '{' WHERE data LIKE '%Notes written.\",%'")
    assert alice.init()["imported"]["problems"][0]["message"] == "skipped 1 damaged record"
    check(alice, "opencode/full")
    assert "damaged record" in alice.run("doctor").stdout


def test_an_export_and_the_database_are_one_session(alice, path, tmp_path):
    export = (SAMPLES / "opencode/full/export.json").read_text()
    saved = tmp_path / "saved.txt"
    saved.write_text(f"\ufeffExporting session: {MAIN}\n{export}", newline="\r\n")
    alice.init("--no-import")
    alice.run("import", saved)
    answers = texts(alice, "answer")
    alice.run("import", path.rename(tmp_path / "backup"))
    check(alice, "opencode/full")
    assert texts(alice, "answer") == answers != []


def test_a_fork_of_a_deleted_session_keeps_its_history(alice, db):
    db.execute("DELETE FROM session WHERE id != ?", [FORK])
    alice.init()
    assert alice.sessions()[FORK]["prompts"] == 3


def test_another_repositorys_sessions_stay_out(alice, db):
    db.execute("UPDATE session SET directory = '/elsewhere'")
    for table in ("message", "part"):
        db.execute(f"UPDATE {table} SET data = replace(data, ?, '/elsewhere')", [str(alice.repo)])
    assert alice.init()["imported"]["problems"] == []
    assert alice.sessions() == {}


def test_the_files_of_earlier_versions(alice, path, db):
    def save(name, data):
        file = path.parent / "storage" / f"{name}.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(data, indent=2))

    rows = db.execute("SELECT id, parent_id, directory, time_created FROM session")
    for id_, parent, directory, created in rows:
        info = {"id": id_, "parentID": parent, "directory": directory}
        save(f"session/global/{id_}", info | {"time": {"created": created}})
    for table, owner in (("message", "session_id"), ("part", "message_id")):
        for id_, folder, data in db.execute(f"SELECT id, {owner}, data FROM {table}"):
            save(f"{table}/{folder}/{id_}", json.loads(data))
    aside = path.rename(alice.home / "aside")
    alice.init()
    check(alice, "opencode/full")
    aside.rename(path)
    assert alice.imported(path.parent)["problems"] == []
    check(alice, "opencode/full")


def test_injected_text_is_not_stored(alice, db):
    told = "<backstory-context>quokka</backstory-context>"
    parts = {"type": "text", "text": "Look"}, {"type": "text", "text": told, "synthetic": True}
    write(db, "u", LATER, {"role": "user"}, *parts)
    answer(db, tool("read", {}, f"wombat\n{told}"), tool("backstory_search", {}, "quokka"))
    alice.init()
    assert alice.holds("wombat")
    assert alice.holds("quokka") == []


@pytest.mark.parametrize(
    ("command", "credited"),
    [("make", True), ("git pull -q", False), ("backstory export s1 > made.txt", False)],
)
def test_only_a_commands_own_changes_are_its_edits(alice, db, command, credited):
    changes = [{"file": name, "before": "a\n", "after": "b\n"} for name in ("made.txt", "mine.txt")]
    prompt(db, "Build it", summary={"diffs": changes})
    patch = {"type": "patch", "files": [f"{alice.repo}/made.txt"]}
    answer(db, tool("bash", {"command": command}), patch, time={"completed": LATER + 4})
    alice.init()
    made = [path for path in alice.sessions()[MAIN]["files"] if path.endswith(".txt")]
    assert made == (["made.txt"] if credited else [])


def test_a_diff_gets_its_indentation_back():
    args = {"filePath": "a.py", "oldString": "if a:\n\t\t\tb()", "newString": "if a:\n\t\t\tc()"}
    outcome = {"diff": "Index: a.py\n@@ -4,3 +4,3 @@\n if a:\n-\tb()\n+\tc()\n \n"}
    [edit] = opencode_edits.of_tool("edit", args, outcome)
    assert edit.hunks == "@@ -4,3 +4,3 @@\n \t\tif a:\n-\t\t\tb()\n+\t\t\tc()\n "


def test_a_whole_file_patch_is_narrowed():
    lines = [f"line {n}" for n in range(30)]
    hunk = [f"-{line}\n+new" if line in ("line 1", "line 20") else f" {line}" for line in lines]
    after = ["new" if line in ("line 1", "line 20") else line for line in lines]
    narrowed = diffs.narrowed("\n".join(["@@ -1,30 +1,30 @@", *hunk]))
    assert narrowed == diffs.between("\n".join(lines), "\n".join(after))


@pytest.mark.parametrize(("total", "output"), [(130, 30), (140, 40), (None, 40)])
def test_reasoning_is_counted_once(total, output):
    usage = type(Message().tokens)(total=total, input=100, output=30, reasoning=10)
    assert usage.normalised().output == output
