"""Colours. Text is styled by these names, and app.tcss by the theme's variables."""

from zlib import crc32

from rich.theme import Theme as Styles
from textual.theme import Theme

_BACKGROUND, _PANEL, _LINE = "#16181f", "#20242f", "#3a4052"
_TEXT, _MUTED = "#d3d7e3", "#858ca3"
_BLUE, _CYAN, _GREEN, _YELLOW = "#7aa7f7", "#6fcfdc", "#92ce7a", "#e3b86b"
_ORANGE, _RED, _VIOLET = "#f0a06a", "#f27f8f", "#bb9df2"
_PEOPLE = (_CYAN, _VIOLET, _ORANGE, _GREEN, "#f29ccb", _BLUE, _YELLOW)

THEME = Theme(
    name="backstory",
    primary=_BLUE,
    secondary=_CYAN,
    accent=_VIOLET,
    warning=_YELLOW,
    error=_RED,
    success=_GREEN,
    foreground=_TEXT,
    background=_BACKGROUND,
    surface=_BACKGROUND,
    panel=_PANEL,
    variables={"border": _BLUE, "border-blurred": _LINE, "text-muted": _MUTED},
)

STYLES = Styles(
    {
        "muted": _MUTED,
        "faint": "#596078",
        "heading": f"bold {_BLUE}",
        "key": f"bold {_YELLOW}",
        "thought": f"italic {_MUTED}",
        "tool": _VIOLET,
        "code": _CYAN,
        "good": _GREEN,
        "warning": _YELLOW,
        "bad": _RED,
        "match": f"{_BACKGROUND} on {_YELLOW}",
        "added": "on #1b3326",
        "removed": "on #3b2029",
        "cursor": "on #2a3a5e",
        "cursor.blurred": "on #242937",
        "syntax.keyword": _VIOLET,
        "syntax.string": _GREEN,
        "syntax.number": _ORANGE,
        "syntax.name": _BLUE,
    }
)


def colour_of(person: str) -> str:
    """The same on every screen and machine."""
    return _PEOPLE[crc32(person.casefold().encode(errors="replace")) % len(_PEOPLE)]
