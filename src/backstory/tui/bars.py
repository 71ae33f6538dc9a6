"""The lines at the top and bottom of every screen."""

from collections.abc import Callable

from rich.text import Text
from textual import events
from textual.strip import Strip
from textual.widget import Widget

from backstory.tui.keys import active_on
from backstory.tui.texts import line, spread


class Bar(Widget):
    ALLOW_SELECT = False

    def __init__(self, draw: Callable[[int], Text], id: str | None = None) -> None:
        super().__init__(id=id)
        self._draw = draw

    def render_line(self, y: int) -> Strip:
        width = max(1, self.size.width - 2)
        text = Text.assemble(" ", spread(self._draw(width), Text(), width), " ")
        return Strip(text.render(self.app.console)).apply_style(self.rich_style)


class TopBar(Bar):
    """Where you are, and what is happening."""


class KeyBar(Bar):
    """As many of the keys that work now as fit. Textual's footer takes too long to rebuild."""

    def __init__(self) -> None:
        super().__init__(self._keys)
        self._ends: list[tuple[int, str]] = []

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def on_click(self, event: events.Click) -> None:
        if pressed := next((name for end, name in self._ends if event.x <= end), None):
            self.app.simulate_key(pressed)

    def _keys(self, width: int) -> Text:
        active = [each.binding for each in active_on(self.screen) if each.binding.show]
        first = {binding.action: binding for binding in reversed(active)}
        entries = {
            b.key: line((self.app.get_key_display(b), "key"), " ", (b.description, "muted"), "  ")
            for b in active
            if first[b.action] is b
        }
        # The way out and the way to the other keys come last, and always fit.
        last = [name for name in ("escape", "f1", "question_mark", "q") if name in entries]
        names = [name for name in entries if name not in last]
        while names and sum(entries[name].cell_len for name in names + last) > width + 2:
            names.pop()
        text, self._ends = Text(), []
        for name in names + last:
            text += entries[name]
            self._ends.append((text.cell_len, name))
        text.rstrip()
        return text
