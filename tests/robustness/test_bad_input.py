import json
import subprocess
import sys

import pytest

from backstory.agents import transcripts


def test_half_written_line_is_picked_up_later(alice):
    chat = alice.chat("s1").prompt("first")
    line = chat.line("user", message={"content": "second"})
    chat.write(line[:60])
    assert alice.init()["imported"]["problems"] == []
    chat.write(line[60:])
    alice.run("import")
    assert alice.sessions()["s1"]["prompts"] == 2


def test_damage_is_named_and_stops_nothing_else(alice):
    chat = alice.chat("s1").prompt("before").write(b'{"type": "user", "mess\n[1]\n').prompt("after")
    chat.write(chat.line("never-seen-before"))
    empty = alice.chat("s2").write(b'{"type": "summary", "summary": "only this"}\n')
    binary = alice.chat("s3").write(bytes(range(256)) * 50)
    report = alice.init()["imported"]
    problems = {problem["path"]: problem["message"] for problem in report["problems"]}
    assert problems.keys() == {str(c.path) for c in (chat, empty, binary)}
    assert "line 2" in problems[str(chat.path)]
    assert (report["damaged_lines"], report["unknown_records"]) == (2, 1)
    assert alice.sessions()["s1"]["prompts"] == 2
    assert str(empty.path) in alice.run("doctor").stdout


def test_lone_surrogates_and_bad_utf8_keep_their_lines(alice):
    chat = alice.chat("s1").prompt("half an emoji \ud83d here")
    chat.write(chat.line("user", message={"content": "caf@ latte"}).replace(b"@", b"\xe9"))
    assert alice.init()["imported"]["damaged_lines"] == 0
    assert alice.found("emoji") == alice.found("latte") == ["s1"]


def test_absurd_values_cannot_break_the_listing(alice):
    chat = alice.chat("s1").prompt("sane").answer("big", output=10**30)
    for when in ("0001-01-01T00:00:00+10:00", "9999-12-31T23:59:59-10:00", "soon"):
        chat.prompt("odd time", timestamp=when)
    chat.write(b'{"type": "user", "origin": ' + b"[" * 100_000 + b"\n")
    chat.call("Deep", value=json.loads("[" * 600 + "]" * 600)).result("fine")
    alice.init()
    assert "sane" in alice.run("sessions").stdout
    assert "fine" in alice.run("show", "s1").stdout


def test_session_id_cannot_escape_the_store(alice):
    chat = alice.chat("s1")
    chat.id = "../../../evil"
    chat.prompt("hello")
    alice.init()
    assert list(alice.sessions()) == ["../../../evil"]
    assert [p.parent.name for p in alice.home.rglob("*evil*")] == ["03", "03"]


def test_rewritten_or_shorter_transcript_deletes_nothing(alice):
    chat = alice.chat("s1").prompt("first").prompt("second")
    alice.init()
    chat.path.write_bytes(b"")
    chat.prompt("third " * 200)
    alice.run("import")
    chat.path.unlink()
    alice.run("import")
    assert alice.sessions()["s1"]["prompts"] == 3


def test_line_past_the_limit_is_skipped_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(transcripts, "MAX_RECORD", 10)
    (tmp_path / "t").write_bytes(b"short\n" + b"x" * 99 + b"\nlast\n")
    with transcripts.opened(str(tmp_path / "t")) as file:
        assert list(transcripts.lines(file)) == [(b"short\n", 6), (None, 100), (b"last\n", 5)]


def test_named_files_that_cannot_be_read_are_errors(alice):
    alice.init()
    (alice.home / "notes.txt").write_text("not a transcript\n")
    (alice.home / "bad.jsonl.zst").write_text("not zstd")
    for name in ("notes.txt", "bad.jsonl.zst", "missing.jsonl"):
        error = alice.ask("import", alice.home / name, code=1)["error"]
        assert name in error["message"]
        assert error["hint"]


def test_settings_as_people_save_them(alice):
    path = alice.home / ".backstory/settings.json"
    path.parent.mkdir()
    path.write_bytes('{\r\n "actor": "Zoë"\r\n}\r\n'.encode("utf-16"))
    assert alice.init()["actor"] == "Zoë"
    alice.chat("s1").prompt("code acme-1")
    for text, cause in (
        ('{"redcat": []}', "redcat"),
        ("{\n,", "line 2"),
        ('{"redact": ["("]}', "("),
    ):
        path.write_text(text)
        assert cause in alice.ask("import", code=1)["error"]["message"]
    assert alice.sessions() == {}


OLDER_READER = """
from backstory import launch
from backstory.agents.claude import Claude
feed, Claude.version = Claude.feed, 0
Claude.feed = lambda self, record: None if b"novel" in record else feed(self, record)
launch.main()
"""


def test_better_reader_gets_what_the_old_one_missed_and_doubles_nothing(alice):
    alice.init()
    alice.chat("s1").prompt("known").prompt("novel")
    alice.chat("s2").prompt("novel")
    subprocess.run([sys.executable, "-c", OLDER_READER, "import"], cwd=alice.repo, check=False)
    assert {id_: s["prompts"] for id_, s in alice.sessions().items()} == {"s1": 1}
    alice.run("import")
    assert {id_: s["prompts"] for id_, s in alice.sessions().items()} == {"s1": 2, "s2": 1}


def test_project_id_cannot_escape_the_store_and_an_unknown_flag_is_refused(alice):
    alice.run("init", "--locl", code=2)
    alice.init("--project", "../../../evil")
    alice.note("hello")
    assert {path.parent.name for path in alice.home.rglob("*evil*")} == {"knowledge-graph"}


@pytest.mark.parametrize("command", [["scrub", "--yes"], ["kb", "add", "-"]])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("pässword".encode("latin-1"), "UTF-8"),
        ("password".encode("utf-16-le"), "UTF-8"),
        (b"start" + b" " * 300_000 + b"end", "limit"),
    ],
    ids=["latin-1", "utf-16", "long"],
)
def test_standard_input_is_never_cut_or_garbled(alice, command, data, cause):
    alice.init()
    done = alice.run(*command, stdin=data.decode("latin-1"), encoding="latin-1", code=2)
    assert cause in done.stderr


def test_document_past_the_limit_is_refused_unread(alice):
    alice.init()
    with open(alice.repo / "session.json", "wb") as file:
        file.truncate(2**26 + 1)
    assert "over 64 MiB" in alice.ask("import", "session.json", code=1)["error"]["message"]
