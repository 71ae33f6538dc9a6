"""A pane of text, which scrolls by the line and has no cursor."""

import re

from backstory.tui.pane import Pane
from backstory.tui.texts import Block

_CONTEXT = 3


class Reader(Pane[Block]):
    def __init__(self, id: str, title: str) -> None:
        super().__init__(id, title, lambda block, width: block.draw(width), selects=False)
        self._seeks = False

    @property
    def top(self) -> int:
        return self._top[0]

    def find(self, index: int) -> None:
        """Go to a block, and within it to just above the first line that is marked."""
        self.jump(index)
        self._seeks = True

    def _settle(self) -> None:
        if self._seeks and self.size.width and self.top < len(self.items):
            self._fit(self.size.width)
            self._seeks, strips = False, self._lines(self.top)[1]
            marked = (n for n, strip in enumerate(strips) if re.search(self.marked, strip.text))
            self._top = self._before((self.top, next(marked, 0)), _CONTEXT)
        super()._settle()
