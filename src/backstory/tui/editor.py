"""A box to type a value in. It stays open until the value is saved, so a refusal loses nothing."""

from collections.abc import Callable, Iterable
from typing import ClassVar, Generic, TypeVar

from textual.binding import BindingType
from textual.containers import Container
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static, TextArea

from backstory.model.display import inert
from backstory.model.errors import BackstoryError
from backstory.tui.jobs import Job
from backstory.tui.keys import key
from backstory.tui.status import SAVING
from backstory.tui.texts import flat
from backstory.tui.view import Dialog

T = TypeVar("T")


class Editor(Dialog, Generic[T]):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "save", "Save", "save"),
        key("ctrl+j", "new_line", "Start a new line", "new line"),
    ]

    def __init__(
        self,
        title: str,
        about: str,
        value: str,
        save: Callable[[Job, str], T],
        saved: Callable[[T], object],
        lines: bool = False,
    ) -> None:
        super().__init__()
        self.title = title
        self.save, self.saved, self.lines, self.saving = save, saved, lines, False
        self.area = TextArea(inert(value), highlight_cursor_line=False, compact=True)
        self.area.move_cursor(self.area.document.end)
        self.about = Static(Content.styled(about, "$text-muted"), id="about")

    def body(self) -> Iterable[Widget]:
        box = Container(self.area, self.about, id="box")
        box.border_title = Content(flat(self.title or ""))
        yield box

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "new_line" or self.lines

    def action_new_line(self) -> None:
        self.area.insert("\n")

    def action_save(self) -> None:
        # Typed characters reach the box through its queue, and may still be in it.
        self.call_later(self.area.call_later, self._save)

    def _save(self) -> None:
        text = self.area.text.strip()

        def done(result: T) -> None:
            self.close()
            self.app.call_later(self.saved, result)

        def refused(error: BackstoryError) -> None:
            self.saving = False
            self.about.update(Content.styled(inert(error.with_hint), "$error"))

        if not self.saving:
            self.saving = True
            self.change(SAVING, lambda job: self.save(job, text), done, refused)
