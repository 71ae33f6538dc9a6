"""Settings: this user's, and the current repository's switches."""

from collections.abc import Iterable
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.widget import Widget

from backstory.tui.keys import key
from backstory.tui.pane import Pane
from backstory.tui.question import Question
from backstory.tui.setting_rows import Setting, read_settings
from backstory.tui.status import SAVING
from backstory.tui.texts import Part, cell, group_heading, line
from backstory.tui.view import Page


class Settings(Page):
    TITLE = "Settings"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter,space", "change", "Change it", "change"),
        key("escape,o", "back", "Go back", "back"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.list = Pane[Setting]("settings", "Settings", _row, lead=self._group)

    def body(self) -> Iterable[Widget]:
        yield self.list

    def load(self) -> None:
        self.read("settings", read_settings, lambda found: self.list.show(found, None))

    async def action_change(self) -> None:
        if (setting := self.list.selected) is None:
            return
        if isinstance(setting.value, str):
            from backstory.tui.editor import Editor

            editor = Editor(setting.name, setting.about, setting.value, setting.save, self._saved)
            await self.app.show(editor)
            return

        def flip() -> None:
            self.app.change(SAVING, lambda job: setting.save(job, not setting.value), self._saved)

        if setting.question and not setting.value:
            await self.app.show(Question(setting.question, flip))
        else:
            flip()

    def _saved(self, _: object) -> None:
        self.load()

    def _group(self, index: int, width: int) -> list[Text]:
        return group_heading([row.group for row in self.list.items], index)


def _row(setting: Setting, width: int) -> list[Text]:
    value: Part = ("● on", "good") if setting.value else ("○ off", "muted")
    if isinstance(setting.value, str):
        value = (setting.value, "code") if setting.value else (setting.if_empty, "muted")
    return [line("  ", cell(setting.name, min(48, width - 30)), " ", value)]
