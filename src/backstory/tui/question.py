"""A question that only the person can answer. Nothing but `y` is a yes."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from textual.binding import BindingType
from textual.containers import Container
from textual.widget import Widget

from backstory.tui.keys import key
from backstory.tui.reader import Reader
from backstory.tui.texts import prose
from backstory.tui.view import Dialog


class Question(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("y", "yes", "Yes", "yes"),
        key("n", "back", "No", "no"),
    ]

    def __init__(self, question: str, yes: Callable[[], object]) -> None:
        super().__init__()
        self.yes, self.text = yes, Reader("question", "Are you sure?")
        self.text.show(prose(question))

    def body(self) -> Iterable[Widget]:
        yield Container(self.text, id="box")

    def action_yes(self) -> None:
        self.close()
        self.yes()
