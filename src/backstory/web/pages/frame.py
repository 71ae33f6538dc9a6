"""What surrounds every page: its navigation, the team selection, and the dialogs."""

from backstory.web.pages import parts, search, teams
from backstory.web.pages.addresses import Address
from backstory.web.pages.tree import Node, h, slot
from backstory.web.pages.view import View

# Each has a section, a label, the key that follows `g`, and an outline.
_PLACES = (
    ("", "Overview", "o", "M4 4h6v9H4zM14 4h6v5h-6zM14 13h6v7h-6zM4 17h6v3H4z"),
    ("sessions", "Sessions", "s", "M4 5h16v11h-9l-4 4v-4H4zM8 9h8M8 12h5"),
    (
        "knowledge",
        "Knowledge",
        "k",
        "M9 7a2.5 2.5 0 1 0 0 .1M21 10a2.5 2.5 0 1 0 0 .1M12.5 18a2.5 2.5 0 1 0 0 .1"
        "M9 7.6l7 1.8M7.3 9.5l2 6M16.7 11.8l-4.8 4.5",
    ),
    ("code", "Code", "c", "M8 7l-5 5 5 5M16 7l5 5-5 5M13.5 5l-3 14"),
    ("usage", "Usage", "u", "M5 20v-7M12 20V4M19 20V9"),
    ("people", "People", "p", "M16 8a4 4 0 1 0 0 .1M5 20c.5-3.5 3-5 7-5s6.5 1.5 7 5"),
    ("teams", "Teams", "t", "M4 4h16v16H4zM4 10h16M10 4v16"),
)
_SEARCH = "M17 10.5a6.5 6.5 0 1 0 0 .1M15.5 15.5L20 20"
_THEME = "M20 14a8.3 8.3 0 1 1-10-10 7.2 7.2 0 0 0 10 10z"
_KEYS = (
    ("Ctrl K  /", "Search everything"),
    *((f"g {key}", label) for _, label, key, _ in _PLACES),
    ("j  k", "Next and previous row, or turn"),
    ("Enter", "Open it"),
    ("Esc", "Leave a field, keeping its text"),
    ("]  [", "Next and previous page"),
    ("e", "Unfold or fold every tool call"),
    ("t", "Light or dark"),
    ("?", "These keys"),
)


def around(view: View, at: Address, visit: int) -> Node:
    """The script moves the address bar and the scroll when `visit` changes, and only then."""
    return h(
        ".app",
        h("aside.rail", _rail(view, at)),
        h(".page", view.body, key=at.path, classes=f"in-{at.section or 'overview'}"),
        h(
            "dialog",
            h(".field", _icon(_SEARCH), search.field()),
            slot(search.SLOT),
            id="palette",
            aria_label="Search",
        ),
        h(
            "dialog",
            h("h2", "Keys"),
            h("dl", ((h("dt", parts.keys(keys)), h("dd", does)) for keys, does in _KEYS)),
            id="help",
            aria_label="Keys",
        ),
        data_visit=visit,
        data_address=at.text,
        data_title=f"{view.title} · Backstory",
    )


def notice(text: str, failed: bool, number: int) -> Node:
    shown = h("p.notice", text, key=number, classes="failed" * failed) if text else None
    return h(".notices", shown, role="status", data_number=number)


def _rail(view: View, at: Address) -> list[Node | None]:
    links = [
        h(
            "a",
            _icon(outline),
            h("span", label),
            href=f"/{section}",
            data_key=key,
            aria_current="page" if section == at.section else None,
        )
        for section, label, key, outline in _PLACES
    ]
    return [
        h("a.brand", h("span.logo", _icon("M7 7.5h10M7 12h6M11 16.5h6")), "Backstory", href="/"),
        h(
            "button.find",
            _icon(_SEARCH),
            h("span", "Search"),
            h("kbd", "Ctrl K"),
            data_command="search",
        ),
        h("nav", links, aria_label="Pages"),
        teams.selector(view.team_counts),
        h(
            ".tools",
            h("button.quiet", _icon(_THEME), data_command="theme", aria_label="Light or dark"),
            h("button.quiet.keys", "Keys ", h("kbd", "?"), data_command="help"),
        ),
    ]


def _icon(outline: str) -> Node:
    return h("svg.icon", h("path", d=outline), viewBox="0 0 24 24", aria_hidden="true")
