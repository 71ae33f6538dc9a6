from driving import driven, opened

pytest_plugins = ["mubit_server"]


@driven
async def test_push_pull_and_chat_through_mubit(alice, bob, mubit):
    alice.chat("s1").prompt("alpha plan")
    for person in (alice, bob):
        mubit.link(person)
    async with opened(alice.repo) as ui:
        assert "↑ to push" in ui.chosen
        shown = await ui.press("u")
        assert all(text in shown for text in ("alpha plan", mubit.url, "cannot delete"))
        assert not mubit.holds("alpha")
        await ui.press("y")
        assert mubit.holds("alpha")
        await ui.until(lambda: "✓ shared" in ui.chosen)

        bob.chat("b1", start="2026-03-05T10:00:00").prompt("bravo plan")
        bob.push()
        await ui.press("m")
        assert "Nothing in this history" in await ui.type([*"bravo", "enter"])
        assert mubit.calls("query") == []
        assert f"Ask {mubit.url} about" in await ui.press("ctrl+t")
        shown = await ui.type([*"bravo", "enter"])
        assert all(text in shown for text in ("It comes down to this", "bob"))
        assert "bravo plan" in await ui.press("escape", "r")
