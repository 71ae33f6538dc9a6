"""A page with a line to type in and a list to choose from, as search and chat are."""

from typing import Any, ClassVar

from textual.binding import BindingType
from textual.widgets import Input

from backstory.tui.keys import key
from backstory.tui.pane import Pane
from backstory.tui.view import Page


class Typed(Page, inherit_bindings=False):
    """The line keeps the focus, so letters are never commands here."""

    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("down,ctrl+n", "step(1)", "Move down", "choose"),
        key("up,ctrl+p", "step(-1)", "Move up"),
        key("pagedown", "page(1)", "A page down"),
        key("pageup", "page(-1)", "A page up"),
        key("escape", "back", "Go back", "back"),
        key("f1", "app.help", "Show the keys here", "help"),
    ]

    def __init__(self, list_: Pane[Any], placeholder: str) -> None:
        super().__init__()
        self._list, list_.can_focus = list_, False
        self.input = Input(placeholder=placeholder, select_on_focus=False, max_length=2000)
        self.input.cursor_blink = False

    def action_step(self, by: int) -> None:
        self._list.action_step(by)

    def action_page(self, by: int) -> None:
        self._list.action_page(by)
