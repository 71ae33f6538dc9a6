"""Search as you type. A hit opens at its very turn."""

from collections.abc import Iterable
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.widget import Widget

from backstory.index.catalogue import Filters
from backstory.model import events as ev
from backstory.model.display import stamp
from backstory.services.searching import typing_search
from backstory.services.searching.candidates import Hit
from backstory.tui.keys import key
from backstory.tui.pane import Pane
from backstory.tui.texts import line, person, spread, wrapped
from backstory.tui.typed import Typed

_HOW = """Type to search prompts, answers, reasoning, commands, diffs and knowledge.

Words in "double quotes" must appear together."""
_NOTHING = "Nothing matches. Try other words, or press `esc` and `m` to ask a question."


class Search(Typed):
    TITLE = "Search"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "", "Open the hit at its turn", "open"),
        key("tab", "widen", "Search everything", "everything"),
    ]

    def __init__(self, filters: Filters) -> None:
        self.hits = Pane[Hit]("hits", "Best matches", _row)
        super().__init__(self.hits, "Search")
        self.filters, self.answered, self.opening = filters, "", False

    def body(self) -> Iterable[Widget]:
        yield from (self.input, self.hits)

    def load(self) -> None:
        typed, filters = self.input.value, self.filters
        within = (
            "this session" if filters.session else "knowledge" if filters.kinds else "everything"
        )
        self.input.border_title = f"Search {within}"

        async def show(hits: list[Hit]) -> None:
            at, self.answered = None if typed == self.answered else 0, typed
            self.hits.show(hits, at, _NOTHING if typed.strip() else _HOW)
            if self.opening:
                await self.on_input_submitted()

        self.read(
            "hits", lambda job: typing_search.hits(job.scope, typed, filters), show, self.hits.fail
        )

    def on_input_changed(self) -> None:
        self.load()

    async def on_input_submitted(self) -> None:
        """Enter that comes before the results waits for them."""
        self.opening = self.answered != self.input.value
        if not self.opening and (hit := self.hits.selected):
            words = tuple(hit.snippet[start:end] for start, end in hit.matches)
            await self.app.open_source(hit.session, hit.id, hit.kind, words)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "widen" or self.filters != Filters()

    def action_widen(self) -> None:
        self.filters = Filters()
        self.refresh_bindings()
        self.load()


def _row(hit: Hit, width: int) -> list[Text]:
    kind = "" if hit.kind == ev.KNOWLEDGE else hit.agent or ""
    facts = line((f"{hit.kind} · ", "tool"), person(hit.actor), (f" {kind} · ", "muted"))
    facts.append(stamp(hit.ts)[: 16 if width > 100 else 10], "muted")
    snippet = line(hit.snippet, style="muted")
    for start, end in hit.matches:
        snippet.stylize("key", start, end)
    return [spread(line((hit.title, "bold")), facts, width), *wrapped(snippet, width, margin="  ")]
