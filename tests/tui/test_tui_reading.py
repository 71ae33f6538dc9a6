import shutil
from pathlib import Path

import pytest
from driving import driven, opened
from textual import events

from backstory.index import catalogue
from backstory.model import handoff

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture
def shop(alice):
    chat = alice.chat("refunds").prompt("Why do refunds run twice?")
    chat.reply({"type": "thinking", "thinking": "The job retries after a timeout."})
    chat.shell("grep -rn refund", "jobs.py:3: okapi").edit("jobs.py", "retry = 1", "retry = 0")
    chat.answer("The nightly job retried.").prompt("Add an idempotency key")
    chat.edit("pay.py", "charge()", "charge(key)").edit("doc.md", "none", "a walrus key")
    chat.answer("\n".join(f"Point {n}." for n in range(90)) + "\nThe provider deduplicates now.")
    helper = alice.chat("helper", start="2026-03-02T10:01:00")
    helper.id, helper.count = "refunds", 100
    helper.prompt("Write the test", isSidechain=True, agentId="a1").edit("test.py", "x", "assert")
    alice.chat("login", start="2026-03-04T09:00:00").prompt("Fix the login loop").answer("Fixed.")
    alice.init()
    return alice.repo


@pytest.fixture
def handed_off(alice, bob, remote):
    """Bob has gone on with Alice's session, and has one of his own."""
    chat = alice.chat("s1").prompt("Plan the cache").edit("plan.md", "a", "by_alice")
    alice.link(remote)
    alice.push()
    resumed = bob.chat("s1", start="2026-03-03T10:00:00")
    shutil.copy(chat.path, resumed.path)
    resumed.count = 50
    resumed.prompt("Build the cache").edit("cache.py", "a", "by_bob")
    bob.chat("s2", start="2026-03-01T10:00:00").prompt("Tidy the docs")
    bob.link(remote, "--no-import")
    bob.run("import", resumed.path.parent)
    bob.push()
    alice.run("pull")
    return alice.repo


@driven
async def test_choosing_a_prompt_shows_what_it_caused(shop):
    async with opened(shop) as ui:
        assert "Fix the login loop" in ui.chosen
        await ui.press("j")
        for fact in ("2026-03-02", "alice", "claude", "Why do refunds", " 2 ", " 3 ", "local"):
            assert fact in ui.chosen
        assert "pay.py" in ui.pane("preview")
        await ui.press("y")
        assert ui.app.clipboard == "refunds"

        await ui.press("enter")
        assert "The job retries after a timeout." in ui.pane("thoughts")
        assert "+retry = 0" in ui.pane("diff")
        assert "okapi" not in ui.text
        assert "jobs.py:3: okapi" in await ui.press("t")
        await ui.press("t", "down")
        assert "no reasoning recorded" in ui.pane("thoughts")
        assert "→ Edit pay.py" in ui.pane("thoughts")
        assert "retry" not in ui.pane("diff")
        assert all(name in ui.pane("files") for name in ("pay.py", "doc.md", "test.py"))

        await ui.press("right_square_bracket")
        assert "subagent" in ui.chosen
        assert "pay.py" not in ui.pane("files")
        await ui.press("left_square_bracket")
        copied = []
        for key in ("1", "enter", "tab", "enter"):
            await ui.press(key, "y")
            copied.append(ui.app.clipboard.split("\n")[-1])
        assert copied == [
            "Add an idempotency key",
            "The provider deduplicates now.",
            "pay.py",
            "+charge(key)",
        ]

        await ui.press("d")
        order = ["Why do refunds", "+retry = 0", "Add an idempotency", "+charge(key)", "+assert"]
        assert sorted(order, key=ui.pane("diff").index) == order
        assert "4 files, +4 -4" in ui.text
        await ui.press("d", "escape", "d")
        assert ui.page == "FullDiff"
        await ui.press("q")
        assert ui.app.return_code == 0


@driven
async def test_panes_fit_the_width_and_follow_the_focus(shop):
    async with opened(shop, (80, 24)) as ui:

        def shown():
            return [name for name in ("prompts", "thoughts", "files", "diff") if ui.pane(name)]

        assert not ui.pane("preview")
        await ui.press("down", "right", "escape", "l", "j", "l", "right", "h", "left")
        assert shown() == ["prompts", "thoughts"]
        await ui.press("shift+tab")
        assert shown() == ["files", "diff"]
        await ui.press("left", "end")
        assert "+assert" in ui.pane("diff")
        await ui.press("2", "z")
        assert shown() == ["thoughts"]
        assert "deduplicates" in await ui.press("G")
        assert "deduplicates" not in await ui.press("k", "k", "k")
        assert "Add an idempotency" not in await ui.press("home", "pagedown")
        assert "Add an idempotency" in await ui.press("pageup")
        await ui.press("escape")
        await ui.pilot.resize_terminal(120, 30)
        assert shown() == ["prompts", "thoughts", "files"]
        await ui.press("4")
        assert shown() == ["prompts", "files", "diff"]
        await ui.pilot.resize_terminal(170, 30)
        await ui.press("3")
        assert len(shown()) == 4
        await ui.pilot.resize_terminal(80, 12)
        await ui.press("d", "n", "right_square_bracket")
        assert "doc.md" in ui.pane("diff").split("\n")[1]
        assert "Why do refunds" in await ui.press("N", "left_square_bracket")


@driven
async def test_forks_handoffs_and_subagents_are_in_place(alice):
    alice.init()
    alice.run("import", SAMPLES / "claude/full/home")
    async with opened(alice.repo) as ui:
        await ui.press("enter")
        assert "on this fork" in ui.chosen
        order = ["Add a greet", "Reword the", "SUBTASK", "fork 12c5d0c3", "back in", "compaction"]
        assert sorted(order, key=ui.pane("prompts").index) == order

        first = ui.app.screen.turns[0].session.id
        alice.chat("next", start="2099-01-01T10:00:00").prompt(handoff.opening(first)).edit(
            "a.py", "a", "taken_over"
        )
        alice.run("import")
        await ui.until(lambda: "handoff next" in ui.pane("prompts"))
        assert "on this fork" in ui.chosen
        assert "+taken_over" in await ui.press("end")


@driven
async def test_search_opens_the_very_turn(shop):
    async with opened(shop) as ui:
        assert "Nothing matches" in await ui.type("/sq/zz")
        await ui.press("ctrl+u")
        assert "deduplicates" in await ui.type("dedupl")
        await ui.press("enter")
        assert "The provider deduplicates now." in ui.pane("thoughts")
        assert "Add an idempotency key" in [
            line[2:24] for line in ui.pane("prompts").split("\n") if "▎" in line
        ]

        assert "Nothing matches" in await ui.type("/login")
        assert "Fix the login loop" in await ui.press("tab")
        for typed, pane, found in (
            ("oka", "thoughts", "jobs.py:3: okapi"),
            ("walr", "diff", "+a walrus"),
        ):
            await ui.press("ctrl+u")
            await ui.type([*typed, "enter"])
            assert found in ui.pane(pane)
            await ui.press("escape")
        await ui.press("ctrl+u")
        await ui.type("login refunds")
        first = ui.chosen
        for there, back in (("down", "up"), ("ctrl+n", "ctrl+p"), ("pagedown", "pageup")):
            await ui.press(there)
            assert ui.chosen != first
            await ui.press(back)
            assert ui.chosen == first
        assert "Open the hit" in await ui.press("f1")
        await ui.press("ctrl+q")
        assert ui.app.return_code == 0


@driven
async def test_chat_cites_and_opens_its_sources(alice, shop):
    async with opened(shop) as ui:
        await ui.press("enter", "m")
        assert "Ask about this session: Fix the login loop" in ui.text
        assert "nightly" not in await ui.type([*"why was the job retried?", "enter"])
        await ui.press("tab")
        await ui.type([*"what did the nightly job do?", "enter"])
        assert "[1] alice" in ui.chosen
        assert "The nightly job retried." in ui.chosen
        await ui.press("enter")
        assert "The nightly job retried." in ui.pane("thoughts")

        alice.run("forget", "refunds", "--yes")
        await ui.until(lambda: ui.page == "Chat" and "nightly job retried" not in ui.text)
        assert "refunds" not in await ui.press("escape", "escape")


@driven
async def test_contributors_filter_the_list_and_the_prompts(handed_off):
    async with opened(handed_off) as ui:
        assert "alice +1" in ui.chosen
        await ui.press("c")
        assert ui.chosen.split()[:5] == ["│▎bob", "2", "2", "0", "1"]
        assert "Tidy the docs" in ui.pane("trace")
        await ui.press("tab", "shift+tab", "down", "enter")
        assert "Sessions by alice" in ui.text
        assert "Tidy the docs" not in ui.text
        assert "Sessions by bob" in await ui.press("f")
        assert "Sessions by" not in await ui.press("escape")

        await ui.press("enter", "c", "down")
        assert "cache.py" in ui.pane("trace")
        assert "plan.md" not in ui.pane("trace")
        await ui.press("enter")
        assert "Plan the cache" not in ui.pane("prompts")
        assert "by_bob" in ui.pane("diff")
        assert "by_alice" not in await ui.press("d")
        await ui.press("escape", "f")
        assert "Plan the cache" in ui.pane("prompts")
        await ui.press("f")
        assert "Build the cache" not in ui.pane("prompts")


@driven
async def test_a_long_list_loads_only_what_is_near_and_keeps_its_place(alice, monkeypatch):
    for number in range(400):
        start = f"2026-03-{1 + number // 20:02}T12:{number % 20:02}:00"
        alice.chat(f"s{number}", start=start).prompt(f"Task {number}.")
    alice.init()
    alice.run("kb", "extract")
    decoded, decode = set(), catalogue._session
    monkeypatch.setattr(catalogue, "_session", lambda blob: decoded.add(blob) or decode(blob))
    async with opened(alice.repo, (80, 24)) as ui:
        assert len(decoded) <= 100
        await ui.press("end")
        assert "Task 0." in ui.chosen
        assert len(decoded) <= 200
        assert "Sunday 1 March 2026" in await ui.press(
            "g", "ctrl+u", "up", "ctrl+d", "up", "pageup"
        )
        await ui.press("g", "home", "down")
        alice.chat("new", start="2026-04-01T09:00:00").prompt("Arrived meanwhile")
        alice.run("import")
        await ui.until(lambda: "Arrived meanwhile" in ui.text)
        assert "Task 398." in ui.chosen

        await ui.pilot.click("#sessions", (20, 7))
        assert "Task 395." in ui.chosen
        for wheel, seen in ((events.MouseScrollDown, False), (events.MouseScrollUp, True)):
            ui.app.focused.post_message(wheel(None, 5, 5, 0, 0, 0, False, False, False))
            await ui.settle()
            assert ("Arrived meanwhile" in ui.text) == seen
        for widget, place, times in (("KeyBar", (3, 0), 1), ("#sessions", (20, 7), 2)):
            await ui.pilot.click(widget, place, times=times)
            await ui.settle()
            assert "Task 395." in ui.pane("thoughts")
            await ui.press("escape")


@driven
async def test_hostile_and_huge_text_stays_text(alice):
    hostile = "evil [red]x[/] [@click=app.quit]y \x1b]0;title\x07 \x9b2J \u202e 寬字\t👩‍👩‍👧 \r"
    chat = alice.chat("s1")
    chat.branch = hostile
    chat.prompt(hostile).shell(hostile, hostile, failed=True).edit(hostile, "a", hostile)
    chat.answer(hostile).prompt("huge " + "寬x" * 2**19 + " omega")
    chat.edit("big.py", "", "\n".join(f"line_{n} = {n}" for n in range(50_000)))
    chat.edit("wide.js", "", "y" * 2**20 + "finale")
    alice.init("--actor", "[b]al[/")
    alice.note(hostile.replace("\r", ""))
    async with opened(alice.repo, (170, 40)) as ui:
        visits = (
            ["g"],
            ["enter", "t"],
            ["c"],
            ["escape", "d"],
            ["K"],
            ["escape", "slash", *"evil"],
        )
        for keys in (*visits, ["escape", "m", *"evil", "enter"]):
            shown = await ui.press(*keys)
            assert "evil [red]x[/] [@click=app.quit]y" in shown, keys
            assert not set(shown) & set("\x1b\x07\x9b\u202e\t\r"), keys
            widths = {strip.cell_length for strip in ui.app.screen._compositor.render_strips()}
            assert widths == {170}
        assert "finale" in await ui.press("escape", "end")
        await ui.press("escape", "down", "3", "down", "4", "up", "up")
        assert "+line_49999 = 49999" in ui.pane("diff")
        await ui.press("2", "end")
        await ui.type([*"/omega", "enter"])
        assert "omega" in ui.pane("thoughts")
        assert max(len(pane._drawn) for pane in ui.app.screen.panes) < 20


@driven
async def test_empty_screens_say_what_to_do(alice):
    async with opened(alice.repo) as ui:
        assert "Press a to set up" in ui.text
        alice.init()
        await ui.until(lambda: "press s to capture" in ui.text)
        await ui.press("enter", "d", "y", "f")
        for key, advice in (
            ("c", "Press s"),
            ("K", "Press n"),
            ("u", "init --remote"),
            ("m", "plain words"),
        ):
            assert advice in await ui.press(key)
            await ui.press("escape")
        for there, back, shown in (
            ("question_mark", "question_mark", "Group by day"),
            ("f1", "f1", "Group by day"),
            ("f1", "q", "Group by day"),
            ("P", "P", "Projects and teams"),
            ("P", "q", "Projects and teams"),
            ("o", "o", "Your name"),
        ):
            assert shown in await ui.press(there)
            assert shown not in await ui.press(back)
        await ui.press("ctrl+c")
        assert ui.app.return_code == 0
