"""What happens on the screen when something else changes, or is still under way."""

import pytest
from driving import driven, opened
from support import reachable

from backstory.system.locks import Lock

pytestmark = pytest.mark.real


@driven
async def test_a_forgotten_session_leaves_every_screen_and_no_other_takes_its_place(alice):
    routes = (["enter"], ["d"], ["enter", "c"], ["enter", "m"], ["enter", "question_mark"])
    for number in range(len(routes)):
        alice.chat(f"s{number}", start=f"2026-03-1{9 - number}T10:00:00").prompt(f"Zebra {number}")
        alice.chat(f"s{number}0").prompt("Another")
    alice.init()
    async with opened(alice.repo) as ui:
        for number, route in enumerate(routes):
            assert f"Zebra {number}" in await ui.press("home", *route)
            ui.app.clear_notifications()
            alice.run("forget", f"s{number}", "--yes")
            await ui.until(lambda: ui.page == "Browse")
            await ui.settle()
            assert f"Zebra {number}" not in ui.text
            assert ui.notices.count("no longer here") == 1


@driven
async def test_what_cannot_be_read_any_more_is_not_left_on_the_screen(alice):
    alice.chat("s1").prompt("Why is the zebra striped?").answer("The zebra hides so.")
    for keys in (["K"], [*"/zebr"], [*"mwhy striped", "enter"]):
        alice.init()
        alice.note("The zebra is striped")
        async with opened(alice.repo) as ui:
            assert "zebra" in await ui.type(keys)
            alice.run("purge", "--yes")
            await ui.until(lambda: "not set up" in ui.text)
            assert "zebra" not in ui.text


@driven
async def test_a_push_preview_is_withdrawn_when_its_text_is_taken_back(alice, remote, team):
    alice.chat("s2").prompt("The password is swordfish")
    alice.note("Deploy on Fridays")
    async with opened(alice.repo, (80, 24)) as ui:
        assert "Where to" in (await ui.press("u")).split("\n")[1]
        assert "swordfish" in ui.text
        alice.run("scrub", "--yes", stdin="swordfish")
        await ui.until(lambda: "withdrawn" in ui.text)
        assert "swordfish" not in ui.text

        await ui.press("u", "end", "enter", "e")
        await ui.type([*" never", "enter"])
        await ui.press("escape")
        await ui.until(lambda: "withdrawn" in ui.text)
        await ui.press("y")
        assert "Fridays" not in reachable(remote)
        await ui.press("u", "y")
        assert "Fridays never" in reachable(remote)
        assert "swordfish" not in reachable(remote)


@driven
async def test_asking_twice_does_not_replace_a_preview_that_is_being_read(alice, team):
    async with opened(alice.repo) as ui:
        with Lock(alice.state / "lock").held():
            await ui.pilot.press("u", "u", "u")
            assert len(ui.app.under_way) == 1
        await ui.settle()


@driven
async def test_a_project_is_caught_up_even_if_the_last_one_was_still_at_it(alice):
    api = alice.checkout("api", "git@github.com:acme/api.git")
    alice.init()
    alice.init(cwd=api)
    async with opened(alice.repo) as ui:
        alice.chat("a1", cwd=api).prompt("Zebra in the api")
        with Lock(alice.state / "lock").held():
            ui.app.go_to(ui.app.place)
            assert "acme/shop" not in ui.app.status.where
            while not ui.app.under_way:
                await ui.pilot.pause(0.02)
            await ui.pilot.press("p")
            while len(ui.app.under_way) < 2:
                await ui.pilot.pause(0.02)
        await ui.until(lambda: "Zebra in the api" in ui.text and "acme/api" in ui.text)


@driven
async def test_the_top_line_is_current_on_going_back(alice, team):
    async with opened(alice.repo) as ui:
        await ui.press("enter", "d")
        alice.note("A fact")
        await ui.until(lambda: "1 to push" in ui.text)
        assert "1 to push" in await ui.press("escape", "escape")


@driven
async def test_a_covered_screen_follows_the_terminals_size(alice, team):
    async with opened(alice.repo, (80, 24)) as ui:
        for size, has_preview in (((200, 50), True), ((80, 24), False)):
            await ui.press("enter")
            await ui.pilot.resize_terminal(*size)
            assert ("Preview" in await ui.press("escape")) == has_preview
