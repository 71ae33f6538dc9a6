"""The dashboard in Chromium."""

import re
from contextlib import contextmanager

import chromium
import pytest
from playwright.sync_api import expect
from web_support import serving

pytestmark = pytest.mark.real

PATIENCE = 20_000
ELSEWHERE = "http://elsewhere.invalid"
HOSTILE = (
    f"<img src={ELSEWHERE}/a onerror=alert(1)></script><script>alert(2)</script>"
    '{{7*7}} ${alert(3)} {a|rich} {b} " onclick="alert(4) `'
)


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with chromium.started() as browser:
        yield browser


@pytest.fixture
def dashboard(browser, alice):
    """Any request to another origin, error or script's alert fails the test."""

    @contextmanager
    def opened(**options):
        with (
            serving(alice) as served,
            browser.new_context(base_url=served.origin, **options) as tab,
        ):
            page, wrong = tab.new_page(), []
            tab.set_default_timeout(PATIENCE)
            tab.route(
                lambda url: not url.startswith(f"{served.origin}/"),
                lambda route: (wrong.append(route.request.url), route.abort()),
            )
            page.on("console", lambda said: said.type == "error" and wrong.append(said.text))
            page.on("pageerror", lambda error: wrong.append(str(error)))
            page.on("dialog", lambda d: (d.type == "alert" and wrong.append(d.message), d.accept()))
            page.goto(served.url)
            yield page
            assert not wrong

    return opened


@pytest.fixture
def shop(alice):
    chat = alice.chat("refunds-1").prompt("Make refunds idempotent").answer("I will **add a key**.")
    chat.shell("pytest -q", "1 failed: duplicate refund", failed=True)
    chat.edit("refunds.py", "refund(order)", "refund(order, key=order.id)")
    chat.prompt("Now explain the backoff").answer("It waits seven seconds.")
    alice.chat("cookies-1", start="2026-03-04T09:00:00").prompt("Shorten the cookie").answer("Done")
    (alice.repo / "refunds.py").write_text("import provider\nrefund(order, key=order.id)\n")


def go(page, name):
    page.locator("nav").get_by_role("link", name=name).click()
    expect(page.locator("h1")).to_have_text(name)


def link(page, name):
    return page.locator(".page").get_by_role("link", name=name).first


def button(page, name):
    return page.locator(".page").get_by_role("button", name=name, exact=True)


def point_at(page, selector):
    """Charts find what is under the pointer themselves, so their shapes take no events."""
    box = page.locator(selector).first.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=2)


def click_on(page, selector):
    point_at(page, selector)
    page.mouse.down()
    page.mouse.up()


def test_from_the_overview_to_a_turn_its_diff_and_its_code(dashboard, alice, shop, remote):
    alice.link(remote)
    with dashboard() as page:
        expect(page.locator(".figure strong")).to_have_text(["2", "3", "1", "0"])
        expect(page.locator(".health")).to_contain_text("Waiting: 2 sessions")
        expect(page.locator(".health")).to_contain_text("Shorten the cookie")
        link(page, "1 session on 2026-03-02").click()
        expect(page.locator(".item strong")).to_have_text(["Make refunds idempotent"])
        page.locator(".item").click()

        expect(page.locator(".answer strong")).to_have_text("add a key")
        output = page.get_by_text("1 failed: duplicate refund")
        expect(output).to_be_hidden()
        page.locator("summary", has_text="pytest -q").click()
        expect(output).to_be_visible()
        link(page, "Turn 2").click()
        expect(page).to_have_url(re.compile("at="))
        page.reload()
        expect(page.locator("[data-target]")).to_contain_text("Now explain the backoff")

        link(page, "Changes").click()
        expect(page.locator(".change .added")).to_have_text("refund(order, key=order.id)")
        link(page, "refunds.py").click()
        expect(page.locator(".origin")).to_have_text(["", "AMake refunds idempotent"])
        page.locator(".line").nth(1).click()
        expect(page.locator(".story blockquote")).to_have_text("Make refunds idempotent")
        link(page, "Open this turn").click()
        expect(page.locator("[data-target] .added")).to_be_visible()
        page.go_back()
        expect(page.locator(".story h2")).to_have_text("Line 2")

        go(page, "Code")
        page.get_by_label("Find a file").press_sequentially("nothing")
        expect(page.locator(".page .empty")).to_have_text("No file matches")
        page.keyboard.press("Escape")
        expect(page.get_by_label("Find a file")).to_have_value("nothing")

        page.keyboard.type("gp")
        expect(page.locator("h1")).to_have_text("People")
        expect(page.locator("tbody td")).to_contain_text(["2", "3", "1"])
        page.locator("tbody").get_by_role("link", name="Usage").click()
        expect(page.locator(".figure strong").nth(1)).to_have_text("75")
        link(page, "Agent").click()
        expect(page.locator("tbody th")).to_have_text(["claude"])
        point_at(page, ".chart path[fill^='var(--tone']")
        expect(page.locator(".tip")).to_contain_text("claude: 60")


def test_keys_search_and_theme(dashboard, alice, shop):
    alice.init()
    with dashboard(color_scheme="dark") as page:
        expect(page.locator("h1")).to_have_text("Overview")
        page.keyboard.type("gs")
        expect(page.locator("h1")).to_have_text("Sessions")
        page.keyboard.type("jjk\n")
        expect(page.locator("h1")).to_have_text("Shorten the cookie")

        page.keyboard.press("Control+k")
        page.keyboard.type("duplic\n")
        expect(page.locator("[data-target]").get_by_text("duplicate refund")).to_be_visible()
        page.keyboard.type("e")
        expect(page.locator("details:not([open])")).to_have_count(0)
        page.keyboard.type("/cookies-1")
        expect(page.locator(".hits")).to_contain_text("Shorten the cookie")
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Shorten the cookie")

        page.keyboard.type("?")
        expect(page.get_by_text("Unfold or fold every tool call")).to_be_visible()
        page.keyboard.press("Escape")
        expect(page.locator("body")).to_have_css("background-color", "rgb(20, 21, 22)")
        page.keyboard.type("t")
        page.reload()
        expect(page.locator("body")).to_have_css("background-color", "rgb(248, 247, 244)")

        page.set_viewport_size({"width": 360, "height": 700})
        for name in ("Overview", "Sessions", "Knowledge", "Code", "Usage", "People", "Teams"):
            go(page, name)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, name


def test_the_graph_is_filtered_and_edited(dashboard, alice, shop):
    alice.init()
    first = alice.note(
        "Locks do not stop duplicates", "--kind", "dead-end", "--session", "refunds-1"
    )
    second = alice.note("Use the provider's key", "--kind", "decision", "--session", "cookies-1")
    alice.run("kb", "link", second, first)
    with dashboard() as page:
        history, labels = page.locator(".history p"), page.locator(".graph text")
        go(page, "Knowledge")
        expect(labels).to_have_count(2)
        link(page, "dead-end 1").click()
        expect(labels).to_have_text([re.compile("Locks do not")])
        link(page, "All 2").click()
        expect(labels).to_have_count(2)
        click_on(page, ".timeline path[fill='var(--accent)']")
        expect(history).to_have_text(["Locks do not stop duplicates"])
        link(page, "From Make refunds").click()
        expect(labels).to_have_count(2)

        click_on(page, ".graph path[fill='var(--tone-1)']")
        expect(page).to_have_url(re.compile(first))
        expect(page.locator(".details dd")).to_contain_text(["Make refunds", "provider's key"])
        link(page, "Edit").click()
        page.get_by_label("Text").fill(" ")
        button(page, "Save").click()
        expect(page.locator(".notice")).to_contain_text("Knowledge must have 1 to")
        page.get_by_label("Text").fill("Locks expire too soon")
        alice.note("Written meanwhile")
        expect(history).to_have_count(3)
        button(page, "Save").click()
        expect(page.locator(".details .prose")).to_have_text("Locks expire too soon")
        button(page, "Pin").click()
        expect(page.locator(".details .badge")).to_have_text("pinned")
        button(page, "Retire").click()
        expect(history).to_have_count(2)
        button(page, "Restore").click()
        expect(history).to_have_count(3)
        assert "Locks expire too soon" in alice.notes()

        button(page, "Delete").click()
        expect(history).to_have_count(2)
        link(page, "Add knowledge").click()
        page.get_by_label("Text").fill("Test with the sandbox")
        button(page, "Save").click()
        expect(page.locator(".details .prose")).to_have_text("Test with the sandbox")
    assert alice.notes() == ["Test with the sandbox", "Use the provider's key", "Written meanwhile"]


def test_the_selection_is_followed_and_written_back(dashboard, alice, shop):
    ledger = alice.checkout("ledger", "git@github.com:acme/ledger.git")
    alice.chat("books-1", cwd=ledger).prompt("Balance the books")
    alice.init()
    alice.init(cwd=ledger)
    alice.run("kb", "add", "Round half to even", cwd=ledger)
    alice.run("teams", "add", "web", alice.repo)
    with dashboard() as page:
        rail, titles = page.locator(".rail"), page.locator(".item strong")
        go(page, "Teams")
        page.get_by_label("New team's name").fill("Money")
        page.keyboard.press("Enter")
        button(page, "acme/ledger in Money").click()
        expect(button(page, "acme/ledger in Money")).to_have_attribute("aria-pressed", "true")
        button(page, "Money").click()
        expect(rail.get_by_role("button", pressed=True)).to_have_text(["Money"])
        listed = alice.ask("teams", "list")
        assert listed["active"] == ["money"]
        assert [member["project"] for member in listed["teams"][1]["projects"]] == ["acme/ledger"]
        assert [m["project"] for m in alice.ask("teams", "explain")["agent"]] == ["acme/shop"]

        go(page, "Knowledge")
        expect(rail.locator(".toggle")).to_have_text(["All teams", "web0", "Money1"])
        expect(page.locator(".history p")).to_have_text(["Round half to even"])
        go(page, "Sessions")
        expect(titles).to_have_text(["Balance the books"])
        rail.get_by_role("button", name="web").click()
        expect(titles).to_have_count(3)
        assert alice.ask("teams", "list")["active"] == ["web", "money"]

        alice.run("teams", "use", "web")
        expect(titles).to_have_text(["Shorten the cookie", "Make refunds idempotent"])
        page.goto("/sessions/books-1")
        expect(page.locator(".page")).to_contain_text("That session is not here")

        go(page, "Teams")
        button(page, "Remove web").click()
        expect(page.locator(".notice")).to_contain_text("web is the only active team")
        button(page, "Remove Money").click()
        expect(page.locator(".matrix b")).to_have_text(["web"])
        (alice.home / ".backstory/teams.yaml").write_text("teams:\n  web:\n    colour: red\n")
        expect(page.locator(".page")).to_contain_text("line 3")


def test_what_is_new_appears_and_what_is_forgotten_goes(dashboard, alice):
    chat = alice.chat("live-1").prompt("Rotate the zebra keys").shell("ls", "keys.txt")
    alice.init()
    with dashboard() as page:
        page.locator(".item").click()
        page.locator("summary").click()
        page.evaluate("window.notReloaded = true")
        chat.answer("They are rotated.")
        alice.run("import")
        expect(page.locator(".answer")).to_have_text("They are rotated.")
        expect(page.get_by_text("keys.txt")).to_be_visible()

        page.keyboard.type("/zebra")
        expect(page.locator(".hits mark")).to_have_text("zebra")
        alice.run("forget", "live-1", "--yes")
        expect(page.locator(".page")).to_contain_text("That session is not here")
        expect(page.locator(".hits")).to_contain_text("Nothing matches")
        assert "Rotate the" not in page.locator("#app").inner_html() + page.title()
        assert page.evaluate("window.notReloaded")


def test_hostile_text_stays_text(dashboard, alice):
    path, actor = "<img src=x onerror=alert(5)>{a|b}.py", "<b>eve</b>"
    chat = alice.chat("hostile-1").prompt(f"zebra {HOSTILE}")
    chat.answer(f"{HOSTILE}\n\n![x]({ELSEWHERE}/b) [y]({ELSEWHERE}/c) <link rel=prefetch href=/d>")
    chat.call(HOSTILE, **{":key": "alert(6)"}).result(HOSTILE).edit(path, "old", HOSTILE)
    chat.path.write_text(chat.path.read_text().replace('"m"', '"<img src=x onerror=alert(7)>"'))
    (alice.repo / path).write_text(f"{HOSTILE}\n")
    alice.init("--actor", actor)
    note = alice.note(f"{{a|b}} {{c}} <i>x</i> {HOSTILE}", "--session", "hostile-1")
    alice.run("teams", "add", "web", alice.repo, "--label", HOSTILE)

    def shows(selector, text):
        expect(page.locator(selector).first).to_contain_text(text)
        made = "#app :is(img, script, link, iframe, image, [onclick], a[href]:not([href^='/']))"
        expect(page.locator(made)).to_have_count(0)

    with dashboard() as page:
        shows(".item", HOSTILE[:80])
        shows(".rail", HOSTILE)
        page.keyboard.type("/zebra")
        shows(".hits p", HOSTILE[:80])
        page.goto("/sessions/hostile-1")
        shows(".prompt", HOSTILE)
        shows(".answer", f"![x]({ELSEWHERE}/b) y ({ELSEWHERE}/c) <link rel=prefetch href=/d>")
        page.keyboard.type("e")
        shows(".is-result", HOSTILE)
        link(page, "Changes").click()
        shows(".change .added", HOSTILE)
        link(page, path).click()
        shows("h1", path)
        page.locator(".line").click()
        shows(".story", HOSTILE)

        go(page, "Usage")
        point_at(page, ".chart path[fill^='var(--tone']")
        shows(".tip", "<img src=x onerror=alert(7)>")
        page.goto(f"/knowledge?id={note}")
        shows(".details", HOSTILE)
        shows(".graph text", "{a|b} {c} <i>x</i>")
        point_at(page, ".graph path[fill^='var(--tone']")
        shows(".graph .tip", HOSTILE)
        point_at(page, ".timeline path[fill='var(--accent)']")
        shows(".timeline .tip", HOSTILE[:80])
        go(page, "People")
        shows("tbody", actor)
        go(page, "Teams")
        shows(".matrix", HOSTILE)
        page.goto(f"/sessions?person={HOSTILE}&day={HOSTILE}")
        shows(".filters", HOSTILE)


def test_a_page_without_a_chart_loads_little(dashboard, alice, shop):
    alice.init()
    with dashboard() as page:
        expect(page.locator(".health")).to_be_visible()
        sizes = page.evaluate(
            "performance.getEntriesByType('resource').map(r => r.decodedBodySize)"
        )
        assert 100_000 < sum(sizes) < 400_000


def test_a_wrong_address_leads_on_and_is_not_logged(browser, alice, capsys):
    alice.init()
    with serving(alice) as served, browser.new_context() as tab:
        page = tab.new_page()
        page.goto(served.url)
        for path in ("/nowhere?q=zebra", "/knowledge/zebra", "//zebra.invalid/a"):
            assert page.goto(served.origin + path).status == 404
            expect(page.locator(".page")).to_contain_text("There is no such page")
            go(page, "Teams")
    assert "zebra" not in capsys.readouterr().out


def test_an_edit_shows_a_change_made_meanwhile(dashboard, alice):
    alice.init()
    note = alice.note("Retry twice")
    with dashboard() as page:
        page.goto(f"/knowledge?id={note}")
        link(page, "Edit").click()
        page.get_by_label("Text").fill("Retry three times")
        expect(page.locator(".meanwhile")).to_be_empty()
        alice.run("kb", "edit", note, "Never retry")
        expect(page.locator(".meanwhile blockquote")).to_have_text("Never retry")
        expect(page.get_by_label("Text")).to_have_value("Retry three times")
        button(page, "Save").click()
        expect(page.locator(".details .prose")).to_have_text("Retry three times")
