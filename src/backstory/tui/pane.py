"""A bordered list or text that draws only what is in view, so its length costs nothing."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import ClassVar, Generic, TypeVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import BindingType
from textual.content import Content
from textual.filter import ANSIToTruecolor, LineFilter
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from backstory.model.errors import BackstoryError
from backstory.tui.keys import key
from backstory.tui.texts import flat, hint, wrapped

T = TypeVar("T")
Position = tuple[int, int]
"""An item, and one of its lines."""

_KEPT, _WHEEL = 400, 3


class Pane(Widget, Generic[T], can_focus=True):
    """Items are of any height, and are measured only when they come into view."""

    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        key("down,j", "step(1)", "Move down"),
        key("up,k", "step(-1)", "Move up"),
        key("pagedown,ctrl+d", "page(1)", "A page down"),
        key("pageup,ctrl+u", "page(-1)", "A page up"),
        key("home", "first", "Go to the start"),
        key("end,G", "last", "Go to the end"),
    ]

    def __init__(
        self,
        id: str,
        title: str,
        draw: Callable[[T, int], Sequence[Text]],
        moved: Callable[[], object] | None = None,
        lead: Callable[[int, int], Sequence[Text]] | None = None,
        columns: Callable[[int], Text] | None = None,
        selects: bool = True,
    ) -> None:
        """`lead` gives the headings above an item, and `columns` a line that never scrolls."""
        super().__init__(id=id)
        self.items: Sequence[T] = ()
        self.cursor, self.empty, self.marked = 0, "", ""
        self.selects = selects
        self._draw, self._moved, self._lead, self._columns = draw, moved, lead, columns
        self._top: Position = (0, 0)
        self._follows = selects
        self._drawn: dict[int, tuple[int, list[Strip]]] = {}
        self._drawn_width = 0
        self._in_view: list[Position] = []
        self._frame: list[Strip] = []
        self.retitle(title)

    @property
    def selected(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    def retitle(self, title: str) -> None:
        self.border_title = Content(flat(title))

    def show(self, items: Sequence[T], at: int | None = 0, empty: str = "") -> None:
        """`at` is the item to go to. With None the view stays where it is."""
        self.items, self.empty = items, empty
        if at is not None:
            self._top, self._follows = (0 if self.selects else at, 0), self.selects
        self._place(self.cursor if at is None else at)
        self.redraw(layout=bool(self.styles.auto_dimensions))

    def fail(self, error: BackstoryError) -> None:
        """What it showed may be what has gone, so the reason takes its place."""
        self.show([], empty=f"{error.message}\n\n{error.hint}")

    def redraw(self, layout: bool = False) -> None:
        self._drawn.clear()
        self.refresh(layout=layout)

    def go_to(self, index: int) -> None:
        before, self._follows = self.cursor, True
        self._place(index)
        self.refresh()
        if self._moved and self.cursor != before:
            self._moved()

    def jump(self, index: int) -> None:
        """Put an item at the top."""
        self._top = (index, 0)
        self.refresh()

    def action_step(self, by: int) -> None:
        self.go_to(self.cursor + by) if self.selects else self._roll(by)

    def action_page(self, by: int) -> None:
        if self.selects:
            self.go_to(self.cursor + by * max(1, len({at for at, _ in self._in_view}) - 1))
        else:
            self._roll(by * max(1, self._height - 1))

    def action_first(self) -> None:
        self.go_to(0) if self.selects else self.jump(0)

    def action_last(self) -> None:
        self.go_to(len(self.items)) if self.selects else self.jump(len(self.items))

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._roll(_WHEEL)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._roll(-_WHEEL)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or not 0 <= (row := offset.y - bool(self._columns)) < len(self._in_view):
            return
        if offset.x == self.size.width - 1:
            self._follows = False
            self.jump(len(self.items) * row // max(1, self._height - 1))
        elif self.selects:
            self.go_to(self._in_view[row][0])
            if event.chain == 2:
                self.app.simulate_key("enter")

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        self._fit(width)
        lines = len(list(islice(self._from((0, 0)), viewport.height))) or len(self._nothing())
        return lines + bool(self._columns)

    def get_line_filters(self) -> Sequence[LineFilter]:
        """The palette has no terminal colour and nothing dim, so there is nothing to convert."""
        return [f for f in super().get_line_filters() if not isinstance(f, ANSIToTruecolor)]

    def render_lines(self, crop: Region) -> list[Strip]:
        self._settle()
        self._frame.clear()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        self._frame = self._frame or list(self._framed())
        return self._frame[y]

    def _framed(self) -> Iterator[Strip]:
        """Every line in view, between the cursor's mark and the scroll bar."""
        plain, named = self.rich_style, self.app.console.get_style
        lit = plain + named("cursor" if self.has_focus or not self.can_focus else "cursor.blurred")
        space, mark = Segment(" ", plain), Segment("▎", lit + named("heading"))
        bar, thumb = Segment("▐", plain + named("faint")), self._thumb()

        def framed(body: Strip, chosen: bool = False, in_thumb: bool = False) -> Strip:
            middle = body.apply_style(lit if chosen else plain)
            ends = mark if chosen else space, bar if in_thumb else space
            return Strip([ends[0], *middle, ends[1]], self._drawn_width + 2)

        if not self.items:
            yield from (framed(self._strip(text)) for text in self._nothing())
        elif self._columns:
            yield framed(self._strip(self._columns(self._drawn_width)))
        for row, (index, number) in enumerate(self._in_view):
            lead, strips = self._lines(index)
            chosen = self.selects and index == self.cursor and number >= lead
            yield framed(strips[number], chosen, row in thumb)
        yield from [Strip.blank(self._drawn_width + 2, plain)] * self.size.height

    @property
    def _height(self) -> int:
        return max(1, self.size.height - bool(self._columns))

    def _place(self, index: int) -> None:
        count = len(self.items)
        self.cursor = max(0, min(index, count - 1))
        if self.selects:
            self.border_subtitle = f"{self.cursor + 1:,} of {count:,}" if count > 1 else None

    def _roll(self, by: int) -> None:
        if self.items:
            self._settle()
            self._follows = False
            ahead = islice(self._from(self._top), by + 1) if by > 0 else ()
            self._top = max(ahead, default=self._before(self._top, -by))
            self.refresh()

    def _fit(self, width: int) -> None:
        if max(1, width - 2) != self._drawn_width or len(self._drawn) > _KEPT:
            self._drawn_width = max(1, width - 2)
            self._drawn.clear()

    def _settle(self) -> None:
        """Work out what is in view: the cursor if it is followed, and no gap after the end."""
        self._fit(self.size.width)
        height, last = self._height, len(self.items) - 1
        if last >= 0 and self._follows:
            lowest = self._before(self._end_of(self.cursor), height - 1)
            self._top = min(max(self._top, lowest), (self.cursor, 0))
        self._in_view = list(islice(self._from(self._top), height))
        if last >= 0 and len(self._in_view) < height:
            self._in_view = list(self._from(self._before(self._end_of(last), height - 1)))
        self._top = next(iter(self._in_view), self._top)

    def _end_of(self, index: int) -> Position:
        return index, len(self._lines(index)[1]) - 1

    def _from(self, start: Position) -> Iterator[Position]:
        for index in range(start[0], len(self.items)):
            first = start[1] if index == start[0] else 0
            yield from ((index, n) for n in range(first, len(self._lines(index)[1])))

    def _before(self, position: Position, lines: int) -> Position:
        index, number = position[0], position[1] - lines
        while number < 0 < index:
            index -= 1
            number += len(self._lines(index)[1])
        return index, max(0, number)

    def _thumb(self) -> range:
        """The rows of the scroll bar. Unmeasured items count as equally high."""

        def share(index: int, number: int) -> float:
            return (index + number / len(self._lines(index)[1])) / len(self.items)

        if not self._in_view:
            return range(0)
        (index, number), height = self._in_view[-1], self._height
        start, stop = share(*self._top), share(index, number + 1)
        size = max(1, int((stop - start) * height))
        first = round((height - size) * start / (start + 1 - stop or 1))
        return range(first, first + size) if start or stop < 1 else range(0)

    def _lines(self, index: int) -> tuple[int, list[Strip]]:
        """How many of its lines are headings, and all of them."""
        if index not in self._drawn:
            lead = self._lead(index, self._drawn_width) if self._lead else ()
            lines = [*lead, *(self._draw(self.items[index], self._drawn_width) or [Text()])]
            for text in lines if self.marked else ():
                text.highlight_regex(self.marked, "match")
            self._drawn[index] = len(lead), list(map(self._strip, lines))
        return self._drawn[index]

    def _nothing(self) -> list[Text]:
        return wrapped(hint(self.empty), self._drawn_width)

    def _strip(self, text: Text) -> Strip:
        if text.style or text.cell_len > self._drawn_width:
            text = Text.assemble(text)  # A copy, with its style as a span, which `render` needs.
            text.truncate(self._drawn_width, overflow="ellipsis")
        return Strip(text.render(self.app.console)).adjust_cell_length(self._drawn_width, Style())
