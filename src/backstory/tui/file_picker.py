"""Choosing a file to blame, by typing parts of its path."""

from collections.abc import Iterable
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.widget import Widget

from backstory.services.origins import code_files
from backstory.tui.keys import key
from backstory.tui.pane import Pane
from backstory.tui.texts import line, tail
from backstory.tui.typed import Typed


class FilePicker(Typed):
    TITLE = "Blame"
    BINDINGS: ClassVar[list[BindingType]] = [key("enter", "", "Open the file", "blame")]

    def __init__(self) -> None:
        self.files = Pane[str]("files", "Files", _row)
        super().__init__(self.files, "Parts of a path")
        self.input.border_title = "Which file?"
        self.paths: list[str] | None = None
        self.opening = False

    def body(self) -> Iterable[Widget]:
        yield from (self.input, self.files)

    def on_mount(self) -> None:
        async def take(paths: list[str]) -> None:
            self.paths = paths
            self.on_input_changed()
            if self.opening:
                await self.on_input_submitted()

        self.read("files", lambda job: code_files.listed(job.cwd), take, self.leave)

    def on_input_changed(self) -> None:
        found = code_files.matching(self.paths or [], self.input.value)
        self.files.show(found, empty="No file has that in its path. `enter` tries it as typed.")

    async def on_input_submitted(self) -> None:
        self.opening = self.paths is None
        if not self.opening and (path := self.files.selected or self.input.value.strip()):
            await self.app.blame(path)


def _row(path: str, width: int) -> list[Text]:
    folder, slash, name = tail(path, width).rpartition("/")
    return [line((folder + slash, "muted"), name)]
