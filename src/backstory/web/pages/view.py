"""What a page's module gives the window."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from backstory.system.files import Stamp
from backstory.web.pages.addresses import Address
from backstory.web.pages.tree import Content, Node
from backstory.web.site import Visit

LATER = "later"


class View(Struct):
    title: str
    """Browsers keep it in their history, where no `forget` reaches. So it quotes no session."""
    body: Content
    charts: dict[str, dict[str, Any]] = field(default_factory=dict)
    """ECharts' options, by the name of the slot that each fills."""
    team_counts: dict[str, int] = field(default_factory=dict)
    """How much each team has of what the page shows."""
    later: Callable[[Visit], Node] | None = None
    """What may be slow, and fills the slot `LATER` once the rest is on screen."""
    file: tuple[Path, Stamp | None] | None = None
    """One that it shows, with its stamp before it was read."""


class Done(Struct):
    """What became of a form."""

    notice: str = ""
    address: str | None = None


Page = Callable[[Visit, Address], View]
Action = Callable[[Visit, Address, dict[str, str]], Done]
