"""A file, with who prompted each line. Enter opens the turn that wrote it."""

from collections.abc import Iterable
from functools import lru_cache
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.widget import Widget

from backstory.model.display import stamp
from backstory.services.origins import blaming, code_files
from backstory.services.origins.blaming import Line
from backstory.tui import syntax
from backstory.tui.jobs import Job
from backstory.tui.keys import key
from backstory.tui.palette import colour_of
from backstory.tui.pane import Pane
from backstory.tui.reader import Reader
from backstory.tui.texts import PIECE_CHARACTERS, cell, fixed, folded, line, person, prose
from backstory.tui.view import Page

_LINES, _ROOMY = 40, 140
_UNKNOWN = "No recorded edit explains this line. That does not mean that a person wrote it."


class Blame(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "open", "Open the turn that wrote this line", "open turn"),
        key("right_square_bracket,n", "run(1)", "Go to the next edit's lines", "next edit"),
        key("left_square_bracket,N", "run(-1)", "Go to the edit before", "previous"),
    ]

    def __init__(self, path: str, project: str | None) -> None:
        super().__init__()
        self.path, self.project, self.title = path, project, "Blame"
        self.lines = Pane[Line]("lines", path, self._row, self._describe)
        self.origin = Reader("origin", "Why this line")
        self.origin.can_focus = False
        self._coloured = lru_cache(maxsize=32)(self._colour)

    def body(self) -> Iterable[Widget]:
        self.lines.show([], empty="Tracing…")
        yield from (self.lines, self.origin)

    def load(self) -> None:
        def work(job: Job) -> blaming.Blame:
            syntax.prepare([self.path])
            project, top = code_files.checkout_for(job.scope, self.project, job.place.cwd)
            return blaming.blame(project, blaming.located(self.path, top)[1], top=top)

        def show(found: blaming.Blame) -> None:
            traced = sum(row.session is not None for row in found.lines)
            self.lines.retitle(f"{found.path}: {traced:,} of {len(found.lines):,} lines traced")
            self.app.say(*filter(None, [found.note]))
            self._coloured.cache_clear()
            self.lines.show(found.lines, None, "This file is empty.")
            self._describe()

        self.read("lines", work, show, self.leave)

    async def action_open(self) -> None:
        if (row := self.lines.selected) and row.session:
            await self.app.open_source(row.subagent or row.session, row.edit_id or "")

    def action_run(self, by: int) -> None:
        ahead = range(self.lines.cursor + by, len(self.lines.items) if by > 0 else -1, by)
        self.lines.go_to(next(filter(self._starts_run, ahead), self.lines.cursor))

    def _starts_run(self, index: int) -> bool:
        rows = self.lines.items
        return bool(rows[index].edit_id) and (
            not index or rows[index - 1].edit_id != rows[index].edit_id
        )

    def _colour(self, piece: int) -> list[Text]:
        rows = self.lines.items[piece * _LINES : (piece + 1) * _LINES]
        return syntax.coloured(self.path, [row.text[:PIECE_CHARACTERS] for row in rows])

    def _row(self, row: Line, width: int) -> list[Text]:
        index, colour = row.line - 1, colour_of(row.actor or "")
        facts = [(row.actor, 8, colour)]
        if width >= _ROOMY:
            facts += [(stamp(row.ts) if row.ts else "", 16, "muted"), (row.prompt, 36, "muted")]
        named = self._starts_run(index)
        about = line(
            *((cell(text or "" if named else "", n) + " ", style) for text, n, style in facts)
        )
        number = f"{row.line:>{max(3, len(str(len(self.lines.items))))}} "
        code, lines = self._coloured(index // _LINES)[index % _LINES], []
        for part in folded(code, width - about.cell_len - len(number) - 1):
            lines.append(
                about + line(("▌" if row.session else " ", colour), (number, "faint")) + part
            )
            about, number = line(" " * about.cell_len), " " * len(number)
        return lines

    def _describe(self) -> None:
        if (row := self.lines.selected) is None:
            self.origin.show([])
            return
        commit = row.commit[:8] if row.commit else "not committed"
        if not (row.session and row.ts):
            self.origin.show([fixed((commit, "muted")), *prose(_UNKNOWN, "muted")])
            return
        facts = [row.agent, stamp(row.ts), f"{row.confidence} confidence ({row.match})", commit]
        who = person(row.actor or "")
        heading = fixed(who, ("".join(f" · {fact}" for fact in facts), "muted"))
        self.origin.show(
            [heading, *prose(row.prompt or "(no prompt was recorded)", "", ("▌ ", who[1]))]
        )
