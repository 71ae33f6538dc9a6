"""What is read from other tools' files, however they were saved."""

import json
import re
import shutil

import pytest
from copies import SAMPLES, lines, write
from test_cursor import CHAT, asked, did

from backstory.agents.copies import layout
from backstory.agents.copies.reading import Files


def told(*paths):
    found = layout.at_paths(paths)
    return [each.retold for each in Files().sessions(found, found)]


def steps(retold):
    return [(e.kind, e.path or e.tool, e.text) for e in retold.events if e.kind != "call"]


def test_specstorys_command_line():
    (found,) = told(SAMPLES / "specstory/command-line.md")
    assert (found.agent, found.session[:8]) == ("claude", "7c1d9e52")
    assert found.events[0].ts.isoformat() == "2026-03-02T10:00:00+00:00"
    assert found.events[2].args == {"command": "cat old.md"}
    assert [step for step in steps(found) if step[0] != "result"] == [
        ("prompt", "", "Add a café menu."),
        ("reasoning", "", "A list will do."),
        ("edit", r"C:\Users\zoë\shop\src\menu.py", '@@ -0,0 +1,1 @@\n+MENU = ["crème"]'),
        ("edit", "app.py", "@@\n-a = 1\n+a = 2"),
        ("prompt", "", "/review"),
    ]
    assert [e.tool for e in found.events if e.failed] == ["Edit"]
    assert "Another team" not in str(found.events)


def test_specstorys_extension():
    (found,) = told(SAMPLES / "specstory/extension.md")
    assert found.agent == "cursor"
    assert steps(found) == [
        ("title", "", "Prix à jour"),
        ("prompt", "", "Raise the price."),
        ("answer", "", "I will look first."),
        ("result", "run_terminal_cmd", "3:PRICE = 1"),
        ("edit", r"src\app.py", '@@ -3,1 +3,1 @@\n-PRICE = "1"\n+PRICE = "2"'),
        ("answer", "", "Done."),
        ("prompt", "", "Merci."),
    ]


def test_a_renamed_export_keeps_its_ids(tmp_path):
    original = next(SAMPLES.glob("coding/old-history/*retry*"))
    renamed = write(tmp_path / "new.md", original.read_text().replace("Retry limit", "Renamed"))
    (first,), (second,) = told(original), told(renamed)
    assert [first.session, *(e.id for e in first.events)] == [
        second.session,
        *(e.id for e in second.events),
    ]


def test_the_parts_of_a_log_are_joined_wherever_they_were_cut(tmp_path):
    whole = next(SAMPLES.glob("coding/old-history/*cb5f6c.md"))
    text = whole.read_text()
    write(tmp_path / whole.name, text[:300])
    write(tmp_path / whole.name.replace("1100", "1100-2"), text[300:330])
    write(tmp_path / whole.name.replace("1100", "1100-10"), text[330:])
    assert told(tmp_path) == told(whole)
    assert steps(told(whole)[0]) == [
        ("prompt", "", "Limit retries in fetch.py."),
        ("result", "Edit", "File updated."),
        ("edit", "fetch.py", ""),
        ("prompt", "", "Is that all?"),
        ("answer", "", "Yes."),
    ]


def as_windows_saves(text, _suffix):
    return text.replace("\n", "\r\n").encode("utf-8-sig")


def with_blank_lines(text, suffix):
    text = (
        re.sub(r"\n\n(?=_\*\*|#|---)", "\n\n\n", text)
        if suffix == ".md"
        else text.replace("\n", "\n\n")
    )
    return f"\n\n{text}\n\n".encode()


def with_padded_lines(text, _suffix):
    return text.replace("\n", " \n").encode()


def with_windows_paths(text, suffix):
    windows = r"C:\Users\zoë\demo"
    if suffix != ".md":
        text = re.sub(
            r"/srv/demo(/?)", lambda m: json.dumps(windows + "\\" * len(m[1]))[1:-1], text
        )
    return text.encode()


def everything(person, top, saved):
    shutil.copytree(SAMPLES, top)
    shutil.rmtree(top / "codaph/dot-codaph/runs")
    write(top / f"{CHAT}.jsonl", lines([asked("Crème"), did("Oui", Delete={"path": "a.py"})]))
    for path in (path for path in top.rglob("*") if path.is_file()):
        path.write_bytes(saved(path.read_text(), path.suffix))
    (top / "codaph/input-claude-transcript.jsonl").unlink()
    person.init("--actor", "alice")
    assert person.imported(top)["problems"] == []
    return person.sessions(), person.graph(), person.ask("usage")["total"]


@pytest.mark.parametrize(
    "saved", [as_windows_saves, with_blank_lines, with_padded_lines, with_windows_paths]
)
def test_how_a_file_was_saved_changes_nothing(alice, bob, tmp_path, saved):
    clean = everything(alice, tmp_path / "clean", lambda text, _: text.encode())
    assert everything(bob, tmp_path / "saved", saved) == clean
    assert clean[0]["7c1d9e52-0a4b-4c8e-b1f3-6d2a8e4f0c97"]["files"] == ["app.py", "src/menu.py"]
