import asyncio
import json
import os
import pty
import re
import select
import subprocess
from contextlib import contextmanager
from pathlib import Path

from driving import driven, opened
from support import COMMAND, reachable

from backstory.index import entities
from backstory.model.knowledge.graph_edits import put_entity
from backstory.services.knowledge import knowledge
from backstory.services.project import project_at
from backstory.services.sharing import linking
from backstory.system.locks import Lock
from backstory.tui import keys
from backstory.tui.view import View

ROOT = Path(__file__).parents[2]
SHELL_SCREEN = "\x1b[?1049l"


@contextmanager
def on_a_terminal(person):
    """Yields the process, and a way to wait for some output and then type."""

    def answer(awaited, typed=""):
        shown = b""
        while awaited.encode() not in shown:
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 65536)
        os.write(ours, typed.encode())

    ours, theirs = pty.openpty()
    env = person.env | {"TERM": "xterm", "COLUMNS": "120", "LINES": "30"}
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(COMMAND, cwd=person.repo, env=env, **ends) as process:
        try:
            yield process, answer
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


@driven
async def test_sync_and_pull_run_behind_the_screen(alice, bob, team):
    async with opened(alice.repo) as ui:
        assert "✓ shared" in ui.chosen
        bob.chat("b1", start="2026-03-05T10:00:00").prompt("bravo plan")
        bob.push()
        assert "bravo plan" in await ui.press("r")
        assert "Pulled 1 session." in ui.notices
        alice.chat("s2", start="2026-03-06T10:00:00").prompt("charlie plan")
        with Lock(alice.state / "lock").held():
            await ui.pilot.press("s", "down")
            await ui.pilot.pause()
            assert "Syncing" in ui.text
            assert "alpha plan" in ui.chosen
        await ui.until(lambda: "charlie plan" in ui.text and "↑ 1 to push" in ui.text)


@driven
async def test_a_push_sends_what_was_previewed_and_only_on_y(alice, remote, team):
    alice.chat("s2", start="2026-03-05T10:00:00").prompt("bravo plan")
    alice.chat("s3", start="2026-03-06T10:00:00").prompt("charlie plan")
    alice.note("delta fact")
    async with opened(alice.repo) as ui:
        assert "↑ to push" in ui.chosen
        await ui.type("uy")
        assert all(text in ui.text for text in ("bravo", "charlie", "delta", remote.name))
        await ui.press("enter")
        assert "bravo plan" in ui.pane("thoughts")
        await ui.press("escape", "end", "enter")
        assert "delta fact" in ui.pane("entry")
        await ui.press("escape", "escape")
        assert "bravo" not in reachable(remote)

        assert "charlie" not in await ui.press("u", "down", "x")
        alice.chat("s4", start="2026-03-01T10:00:00").prompt("echo plan")
        alice.run("import")
        await ui.press("y")
        sent = reachable(remote)
        assert [word for word in ("bravo", "charlie", "delta", "echo") if word in sent] == [
            "bravo",
            "delta",
        ]
        assert "⊘ private" in ui.chosen
        assert "Pushed." in ui.notices
        assert "echo plan" in await ui.press("u", "u")


@driven
async def test_a_remote_that_may_be_public_needs_the_persons_word(alice, remote, team, monkeypatch):
    alice.chat("s2").prompt("bravo plan")
    async with opened(alice.repo) as ui:
        monkeypatch.setattr(linking, "visibility", lambda _: linking.Visibility.PUBLIC)
        assert "Anyone can read" in await ui.press("u", "y")
        monkeypatch.setattr(linking, "visibility", lambda _: linking.Visibility.UNKNOWN)
        assert "Is it" in await ui.press("u", "enter")
        await ui.press("n", "y", "u", "y")
        assert "bravo" not in reachable(remote)
        await ui.press("y")
        assert "bravo" in reachable(remote)


@driven
async def test_knowledge_is_curated_as_by_the_commands(alice):
    chat = alice.chat("s1").prompt("Look at the jobs").answer("Done.")
    chat.prompt("Always use idempotency keys for refunds, never a Redis lock.").answer("Noted.")
    alice.init()

    def entry():
        return alice.ask("kb", "list", "--all")["entities"][0]

    async with opened(alice.repo) as ui:
        await ui.press("K", "enter")
        assert "Noted." in ui.pane("thoughts")
        await ui.press("escape", "asterisk")
        assert "★" in ui.chosen
        await ui.press("e", "ctrl+j")
        await ui.type([*"Even in q4/tests.", "enter"])
        assert entry()["text"].endswith("\nEven in q4/tests.")
        assert entry()["details"]["pinned"]

        assert "must have 1 to" in await ui.press("n", "enter")
        await ui.type([*"Deploys need a ticket", "enter"])
        assert "Deploys need a ticket" in ui.chosen
        await ui.press("x")
        assert entry()["details"]["retired"]
        assert "Deploys" not in await ui.press("K", "K")
        await ui.press("v", "home", "x")
        assert "Deploys need a ticket" in alice.notes()
        await ui.type([*"/idempot", "enter"])
        assert "idempotency" in ui.chosen

        with Lock(alice.state / "lock").held():
            await ui.pilot.press("x", "q")
            assert "Finishing first" in ui.notices
        while ui.app.return_code is None:
            await asyncio.sleep(0.05)
    assert entry()["details"]["retired"]


@driven
async def test_much_knowledge_loads_as_it_comes_into_view(alice, monkeypatch):
    def filled(graph):
        for n in range(400):
            made = {"now_ms": 1000 + n, "actor": "bob", "by_person": True, "kind": "note"}
            graph = put_entity(graph, f"e{n}", project="acme/shop", text=f"Fact {n}.", **made)
        return graph

    alice.init()
    knowledge.change(project_at(alice.repo), filled)
    decoded, decode = set(), entities._decode
    monkeypatch.setattr(entities, "_decode", lambda blob: decoded.add(blob) or decode(blob))
    async with opened(alice.repo) as ui:
        assert "1 of 400" in await ui.press("K")
        await ui.press("end")
        assert "Fact 0." in ui.chosen
        assert "Fact 0." in ui.pane("entry")
        assert len(decoded) <= 200
        await ui.press("up")
        knowledge.add(project_at(alice.repo), "Arrived meanwhile", "note")
        await ui.until(lambda: "400 of 401" in ui.text)
        assert "Fact 1." in ui.chosen
        assert "1 of 401" in await ui.press("x")
        assert "Fact 1." in ui.chosen


@driven
async def test_switching_keeps_to_the_scope_of_the_command_line(alice):
    api, other = (
        alice.checkout(name, f"git@github.com:acme/{name}.git") for name in ("api", "other")
    )
    for repo in (alice.repo, api, other):
        alice.chat(repo.name, cwd=repo).prompt(f"zebra in {repo.name}")
        alice.init(cwd=repo)
    alice.run("teams", "add", "web", alice.repo, api)

    def seen():
        return sorted(set(re.findall(r"zebra in (\w+)", ui.text)))

    async with opened(alice.repo) as ui:
        assert seen() == ["shop"]
        await ui.press("P", "end", "enter")
        assert seen() == ["api", "shop"]
        await ui.press("c")
        assert ui.chosen.split()[1:3] == ["2", "2"]
        await ui.type("c/zebra")
        assert seen() == ["api", "shop"]
        await ui.press("escape", "enter", "p")
        assert seen() == ["api"]
        await ui.press("p")
        assert seen() == ["other"]
        assert "There is no folder" in await ui.type([*"ax", "enter"])
        await ui.press("backspace")
        await ui.type([*"/../shop", "enter"])
        assert seen() == ["shop"]
    async with opened(alice.home) as ui:
        assert seen() == ["api", "other", "shop"]
        await ui.press("s")
        assert "Press P" in ui.notices


@driven
async def test_settings_are_saved_where_the_commands_read_them(alice, team):
    def status():
        return alice.ask("sync", "status")["checkouts"][0]

    async with opened(alice.repo) as ui:

        async def choose(name):
            ui.app.screen.list.go_to(
                [row.name[: len(name)] for row in ui.app.screen.list.items].index(name)
            )
            return await ui.press("enter")

        await ui.press("o")
        await choose("Pull when this")
        assert "off" in ui.chosen
        # The remote's path comes before them, so the line may wrap anywhere.
        assert {"with", "no", "preview?"} <= set((await choose("Push without")).split())
        await ui.press("escape")
        assert not status()["auto_push"]
        await ui.press("space", "y")
        await choose("Seconds")
        assert "not a whole number" in await ui.type(["x", "enter"])
        await ui.press("backspace", "0", "enter")
        await choose("Your name")
        await ui.type([*"-b", "enter"])
        await choose("Also redact")
        await ui.type([*"ACME-[0-9]+", "enter"])
        await choose("Language model")
        await ui.type([*"http://localhost:1/v1 small", "enter"])
    now, saved = status(), json.loads((alice.home / ".backstory/settings.json").read_text())
    assert now["auto_push"]
    assert not now["automation"]["autoWarmTuiOnOpen"]
    assert now["automation"]["remotePullCooldownSec"] == 6000
    assert (saved["actor"], saved["redact"], saved["llm"]["model"]) == (
        "alice-b",
        ["ACME-[0-9]+"],
        "small",
    )


@driven
async def test_blame_leads_from_a_line_to_its_turn(alice):
    code = "BACKOFF_SECONDS = 7  # the provider's window"
    (alice.repo / "pay.py").write_text(f"import time\n{code}\nprint('by hand')\n")
    chat = alice.chat("s1").prompt("Look around").prompt("Back off for longer")
    chat.edit("pay.py", "BACKOFF_SECONDS = 1", code)
    alice.init()
    async with opened(alice.repo, (80, 24)) as ui:
        await ui.type([*"bPAY", "enter"])
        assert "No recorded edit" in ui.pane("origin")
        await ui.press("n")
        assert "BACKOFF_SECONDS" in ui.chosen
        assert "Back off for longer" in ui.pane("origin")
        await ui.press(
            "home", "right_square_bracket", "j", "N", "j", "left_square_bracket", "enter"
        )
        assert "+BACKOFF_SECONDS = 7" in ui.pane("diff")
        assert "1 of 3 lines traced" in await ui.press("b")
        await ui.type([*"b../.gitconfig", "enter"])
        assert "not a path in this repository" in ui.notices


def test_bare_command_opens_it_only_on_a_terminal(alice):
    assert "Usage:" in alice.run().stdout
    assert "needs a terminal" in alice.run("tui", code=2).stderr
    assert "textual" not in alice.run("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    alice.chat("s1").prompt("alpha plan")
    with on_a_terminal(alice) as (process, answer):
        answer("not set up", "a")
        answer("Add a project", "\r")
        answer("`skip`: ", "skip\n")
        answer("Press Enter to go back", "\n")
        answer("alpha plan", "q")
        answer(SHELL_SCREEN)
        assert process.wait(60) == 0
    with on_a_terminal(alice) as (process, answer):
        answer("alpha plan")
        process.terminate()
        answer(SHELL_SCREEN)
        assert process.wait(60) == 143


def test_manual_covers_every_key():
    from importlib import import_module

    from textual.keys import format_key

    for module in (ROOT / "src/backstory/tui").glob("*.py"):
        import_module(f"backstory.tui.{module.stem}")
    screens = [View]
    for screen in screens:
        screens += screen.__subclasses__()
    manual = (ROOT / "docs/tui.md").read_text()
    first = {binding.key.split(",")[0] for screen in screens for binding in screen.BINDINGS}
    names = {"enter": "enter", "escape": "esc", "slash": "/", "pagedown": "pgdn", "pageup": "pgup"}
    assert len(first) > len(keys.ANYWHERE)
    assert [key for key in first if f"`{names.get(key) or format_key(key)}`" not in manual] == []
