"""What the pages hold, without a browser."""

from urllib.parse import parse_qs, urlsplit

import pytest

from backstory.model.errors import BadUsage
from backstory.model.knowledge.graph_edits import link, put_entity
from backstory.services.knowledge import knowledge
from backstory.services.project import project_at
from backstory.services.sharing import unpushed
from backstory.web.pages import code, frame, paging, prose, routes, sharing
from backstory.web.pages.addresses import Address
from backstory.web.pages.tree import encoded, h
from backstory.web.site import Site

pytest_plugins = ["mubit_server"]


def drawn(person, address):
    return h("div", routes.view(Site(person.repo), Address(address)).body)


def act(person, name, **fields):
    with Site(person.repo).visit() as visit:
        return routes.ACTIONS[name](visit, Address("/"), fields)


def nodes(node, name=""):
    """Those with this tag or class."""
    is_it = name in ("", node.tag, *node.attributes.get("class", "").split())
    inside = (nodes(child, name) for child in node.children if not isinstance(child, str))
    return [node] * is_it + [found for part in inside for found in part]


def text(node):
    return "".join(child if isinstance(child, str) else text(child) for child in node.children)


def texts(node, name):
    return [text(found) for found in nodes(node, name)]


def every_page(person, address, rel="next"):
    while address:
        yield (page := drawn(person, address))
        links = [a.attributes for a in nodes(page, "a") if a.attributes.get("rel") == rel]
        address = links and links[0].get("href")


def test_a_long_transcript_is_paged_and_a_link_finds_its_page(alice):
    chat = alice.chat("long")
    for number in range(200):
        chat.prompt(f"ask {number}").shell(f"echo {number}", f"said {number}")
    chat.shell("cat big", "x" * 9000 + " the end")
    alice.init()
    pages = list(every_page(alice, "/sessions/long"))
    prompts = [texts(prompt, "p")[0] for page in pages for prompt in nodes(page, "prompt")]
    assert len(pages) > 1
    assert prompts == [f"ask {number}" for number in range(200)]
    assert "not listed" in text(pages[0])

    result = alice.events("long", "result")[150]["id"]
    found = nodes(drawn(alice, f"/sessions/long?at={result}"))
    (target,) = (node for node in found if "data-target" in node.attributes)
    assert target.attributes["open"]
    assert texts(target, "pre") == ["echo 150", "said 150"]

    assert "the end" not in text(pages[-1])
    (more,) = (a for a in nodes(pages[-1], "a") if "more characters" in text(a))
    assert text(drawn(alice, more.attributes["href"])).endswith("the end")


def test_pages_go_on_from_one_part_of_a_long_session_to_the_next(alice, long_session, monkeypatch):
    def both_ways(address, name):
        pages = list(every_page(alice, address))
        (last, *_) = (a for a in nodes(pages[0], "a") if a.attributes.get("rel") == "last")
        back = every_page(alice, last.attributes["href"], "prev")
        found = [texts(page, name) for page in pages]
        assert all(found)
        assert [texts(page, name) for page in back] == found[::-1]
        return [each for page in found for each in page]

    monkeypatch.setattr(paging, "PAGE", 30)
    both_ways("/sessions/long", "thread")
    pages = list(every_page(alice, "/sessions/long"))
    prompts = [(texts(p, "permalink"), texts(p, "p")) for at in pages for p in nodes(at, "prompt")]
    assert prompts == [([f"Turn {n + 1}"], [f"ask {n}"]) for n in range(60)]
    assert sum(len(nodes(page, "helper")) for page in pages) == 1
    assert texts(nodes(pages[0], "outline")[0], "a") == [f"{n + 1}ask {n}" for n in range(60)]
    causes = both_ways("/sessions/long?show=changes", "cause")
    assert causes == [f"ask {n}" for n in (8, 9, 10, 25, 45)]

    result = alice.events("long", "result")[-2]["id"]
    found = nodes(drawn(alice, f"/sessions/long?at={result}"))
    (target,) = (node for node in found if "data-target" in node.attributes)
    assert texts(target, "pre")[0] == "echo 58"
    assert "said 58" in text(drawn(alice, f"/sessions/long?event={result}"))


def test_lists_are_paged_with_and_without_filters(alice):
    for number in range(60):
        chat = alice.chat(f"s{number}", start=f"2026-03-02T10:{number:02}:00")
        chat.prompt(f"task {number}").edit("even.py" if number % 2 == 0 else "odd.py", "a", "b")
    alice.init()

    def titles(query):
        pages = every_page(alice, f"/sessions?{query}")
        return [title for page in pages for title in texts(page, "strong")]

    everything = [f"task {number}" for number in reversed(range(60))]
    assert titles("") == titles("agent=claude") == titles("person=ALICE") == everything
    assert titles("file=odd.py") == everything[::2]
    assert titles("start=9999") == everything[50:]
    assert titles("day=2020-01-01") == titles("agent=codex") == []


@pytest.mark.parametrize(
    ("first", "bars"),
    [("2026-02-27", 4), ("2025-03-31", 49), ("2025-02-02", 14), ("2024-12-31", 16)],
)
def test_usage_is_charted_by_day_week_or_month(alice, first, bars):
    alice.chat("s1", start=f"{first}T12:00:00").prompt("plan").answer("done")
    alice.chat("s2", start="2026-03-02T12:00:00").prompt("plan").answer("done")
    alice.init()
    (series,) = routes.view(Site(alice.repo), Address("/usage")).charts["usage"]["series"]
    assert [point["value"] for point in series["data"]] == [15, *[0] * (bars - 2), 15]


def test_usage_from_before_the_chart_begins_moves_no_bar(alice):
    for day in ("2020-01-01", "2026-02-27", "2026-03-02"):
        alice.chat(day, start=f"{day}T12:00:00").prompt("plan").answer("done")
    alice.init()
    (series,) = routes.view(Site(alice.repo), Address("/usage")).charts["usage"]["series"]
    assert [point["value"] for point in series["data"]] == [15, 0, 0, 15]


def test_only_a_long_start_of_an_id_stands_for_it(alice):
    alice.chat("0123456789").prompt("plan")
    alice.init()
    assert texts(drawn(alice, "/sessions/01234567"), "h1") == ["plan"]
    assert "That session is not here" in text(drawn(alice, "/sessions/012"))


@pytest.mark.parametrize("through", ["git", "mubit"])
def test_what_waits_is_counted_and_not_read_once_it_is_large(
    alice, remote, mubit, through, monkeypatch
):
    def health():
        with Site(alice.repo).visit() as visit:
            return text(sharing.health(visit))

    alice.chat("s1").prompt("plan").answer("done")
    alice.link(remote) if through == "git" else mubit.link(alice)
    alice.note("Keep it simple")
    assert "Waiting: 1 session, 1 knowledge change" in health()
    assert "Keep it simple" in health()
    monkeypatch.setattr(unpushed, "_MOST_BYTES", 10)
    assert "Waiting: 1 session, knowledge." in health()
    alice.push()
    assert "nothing to push" in health()


def test_odd_addresses_are_never_a_fault(alice, caplog):
    alice.chat("s1").prompt("plan").edit("a.py", "a", "b")
    (alice.repo / "a.py").write_text("b\n")
    alice.init()
    alice.note("Keep it simple")
    names = (
        "part start line day days by file q id about session kinds hide do at event project person"
    )
    odd = ["%00", "%ff", "-1", "9" * 5000, "²", "9999-12-31", "../../x", "[", "**", ","]
    paths = [*(f"/{name}?" for name in routes.PAGES), "/sessions/s1?", "/code?file=a.py&"]
    for path in paths:
        for value in odd:
            for group in (names.split()[n::4] for n in range(4)):
                at = Address(path + "&".join(f"{name}={value}" for name in group))
                encoded(frame.around(routes.view(Site(alice.repo), at), at, 0))
    assert not caplog.records


def test_no_file_outside_the_checkout_is_shown(alice):
    alice.init()
    (alice.home / "secret.txt").write_text("hunter")
    (alice.repo / "link.txt").symlink_to(alice.home / "secret.txt")
    for path in ("../secret.txt", alice.home / "secret.txt", "link.txt"):
        assert "is not a path in this repository" in text(drawn(alice, f"/code?file={path}"))


def test_every_page_says_what_to_do_before_there_is_anything(alice):
    for name in ("", "sessions", "code", "teams"):
        assert "backstory init" in text(drawn(alice, f"/{name}"))
    alice.init()
    for name in routes.PAGES.keys() - {"teams"}:
        assert nodes(drawn(alice, f"/{name}"), "empty"), name


def test_an_edit_of_a_version_that_was_not_shown_is_refused(alice):
    alice.init()
    project = project_at(alice.repo)
    old = knowledge.add(project, "Retry twice", "note")
    knowledge.edit(project, old.id, "Never retry", None)
    form = {"id": old.id, "seen": str(old.updated), "text": "Retry thrice", "kind": "note"}
    with pytest.raises(BadUsage, match="changed elsewhere"):
        act(alice, "edit", **form)
    assert knowledge.show([project], old.id).entity.text == "Never retry"


def test_a_team_takes_any_name_that_no_other_shows(alice):
    alice.init()
    alice.run("teams", "add", "web", alice.repo, "--label", "Web shop")
    labels = {"equipe-r-d": "Équipe R&D", "c": "C++", "c-2": "C#", "team": "支払い"}
    for label in labels.values():
        act(alice, "add-team", team=label)
    for label in ("web  SHOP", "Web", " ", "x" * 61):
        with pytest.raises(BadUsage):
            act(alice, "add-team", team=label)
    listed = {team["id"]: team["label"] for team in alice.ask("teams", "list")["teams"]}
    assert listed == labels | {"web": "Web shop"}


def test_the_timeline_of_one_session_spans_two_days(alice):
    alice.chat("s1").prompt("plan")
    alice.init()
    alice.note("Keep it simple", "--session", "s1")
    axis = routes.view(Site(alice.repo), Address("/knowledge")).charts["timeline"]["xAxis"]
    assert axis["max"] - axis["min"] == 2 * 86_400_000


def test_the_graph_reaches_past_its_page_and_stays_small(alice):
    alice.init()
    project = project_at(alice.repo)
    signed = {"project": project.id, "actor": "alice", "by_person": True}

    def filled(whole):
        for number in range(120):
            whole = put_entity(whole, f"e{number}", text=f"fact {number}", now_ms=number, **signed)
        for end in ["e0", *(f"file:{number}.py" for number in range(300))]:
            whole = link(whole, ("e119", "needs", end), now_ms=0, **signed)
        return whole

    knowledge.change(project, filled)
    view = routes.view(Site(alice.repo), Address("/knowledge"))
    (chart,) = view.charts.values()
    names = [node["name"] for node in chart["series"][0]["data"]]
    assert len(names) == 200
    assert "fact 0" in names
    assert "fact 1" not in names
    assert "50 of 120, with their links. Some links are left out." in text(h("div", view.body))


def test_links_in_the_index_follow_the_graph(alice):
    alice.init()
    project = project_at(alice.repo)
    first, second, third = (knowledge.add(project, name, "note").id for name in "ABC")
    for other in (second, third):
        knowledge.link(project, first, "needs", other, False)

    def near(id_):
        items = nodes(drawn(alice, f"/knowledge?about={id_}"), "item")
        return {parse_qs(urlsplit(item.attributes["href"]).query)["id"][0] for item in items}

    assert near(first) == {first, second, third}
    assert near(second) == {first, second}
    (link,) = knowledge.show([project], second).relations
    assert (link.triple, link.actor, link.by_person) == ((first, "needs", second), "alice", True)
    knowledge.link(project, first, "needs", third, True)
    assert near(first) == {first, second}
    knowledge.delete(project, second)
    assert near(first) == set()


@pytest.mark.parametrize(
    "source",
    [
        "<img src=//elsewhere.invalid/a onerror=alert(1)>",
        "![alt](//elsewhere.invalid/a)",
        "<https://elsewhere.invalid/>",
        "[x](javascript:alert(1))",
    ],
)
def test_markdown_leaves_html_images_and_scripts_as_typed(source):
    assert text(prose.markdown(source)) == source
    assert {node.tag for node in nodes(prose.markdown(source))} == {"div", "p"}


def test_markdown_shows_where_a_link_leads_and_makes_none():
    shown = prose.markdown("**See** [this](https://elsewhere.invalid/a)")
    assert text(shown) == "See this (https://elsewhere.invalid/a)"
    assert texts(shown, "strong") == ["See"]
    assert not nodes(shown, "a")


def test_endless_emphasis_is_drawn():
    assert "deep" in encoded(prose.markdown("*a " * 1500 + "deep" + " a*" * 1500))


def test_a_stretch_of_a_diff_keeps_its_numbers_and_text():
    hunks = "@@ -10,3 +20,3 @@\n same\n-old = 1\n+new = '\u202e'\n\\ No newline\n@@\n+anywhere"
    lines = nodes(code.diff("a.py", hunks, 2, 99), "line")
    assert [(line.attributes.get("data-number"), text(line)) for line in lines] == [
        (11, "old = 1"),
        (21, "new = '\ufffd'"),
        (None, "\\ No newline"),
        (None, "@@"),
        (None, "anywhere"),
    ]


def test_a_step_larger_than_a_page_has_one_to_itself():
    assert paging._starts([1, paging.PAGE * 2, 1, 1]) == [0, 1, 2]
