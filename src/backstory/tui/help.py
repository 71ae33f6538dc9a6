"""The keys of the screen underneath, taken from its bindings."""

from collections.abc import Iterable
from typing import Any, ClassVar

from textual.binding import BindingType
from textual.containers import Container
from textual.screen import Screen
from textual.widget import Widget

from backstory.tui.keys import active_on, key, works_anywhere
from backstory.tui.pane import Pane
from backstory.tui.reader import Reader
from backstory.tui.session_rows import MARKS
from backstory.tui.texts import GAP, Block, fixed
from backstory.tui.view import Dialog


class Help(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [key("question_mark,f1,q", "back", "Close")]

    def __init__(self, about: Screen[Any]) -> None:
        super().__init__()
        self.about = about

    def body(self) -> Iterable[Widget]:
        reader = Reader("keys", "Keys")
        reader.show(self._blocks())
        yield Container(reader, id="box")

    def _blocks(self) -> list[Block]:
        groups: dict[str, dict[str, list[str]]] = {"Here": {}, "Anywhere": {}, "Moving": {}}
        for node, binding, _, _ in active_on(self.about):
            common = works_anywhere(binding)
            name = "Moving" if isinstance(node, Pane) else "Anywhere" if common else "Here"
            groups[name].setdefault(binding.tooltip, []).append(self.app.get_key_display(binding))
        blocks = []
        for name, meanings in groups.items():
            rows = [fixed((" ".join(k).ljust(16), "key"), text) for text, k in meanings.items()]
            blocks += [fixed((name, "heading")), *rows, GAP] if rows else []
        marks = [part for word, mark in MARKS.items() for part in (mark, f" {word}   ")]
        columns = ("P is prompts, F files and TOK tokens. Hold shift to select text.", "muted")
        return [*blocks, fixed(*marks), fixed(columns)]
