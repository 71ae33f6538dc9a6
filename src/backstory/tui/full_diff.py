"""Every edit of a session, under the prompt that caused it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import ClassVar

from textual.binding import BindingType
from textual.widget import Widget

from backstory.model import events as ev
from backstory.model.display import NO_EDITS, counted
from backstory.model.sessions import Session
from backstory.model.turns import by_file
from backstory.services.browsing import listing
from backstory.tui.diffs import edit_blocks
from backstory.tui.jobs import Job
from backstory.tui.keys import key
from backstory.tui.reader import Reader
from backstory.tui.texts import GAP, Block, person, prose
from backstory.tui.traces import gist
from backstory.tui.view import Page


class FullDiff(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("right_square_bracket,n", "edit(1)", "Go to the next edit", "next edit"),
        key("left_square_bracket,N", "edit(-1)", "Go to the edit before", "previous"),
        key("escape,d", "back", "Go back", "back"),
    ]

    def __init__(self, session: Session, actor: str | None = None) -> None:
        super().__init__()
        self.session, self.actor, self.title = session, actor, session.title
        self.reader, self.starts = Reader("diff", "Full diff"), list[int]()

    def body(self) -> Iterable[Widget]:
        yield self.reader

    def load(self) -> None:
        self.read("diff", self._blocks, self._show, self.leave)

    def action_edit(self, by: int) -> None:
        top = self.reader.top
        at = bisect_right(self.starts, top) if by > 0 else bisect_left(self.starts, top) - 1
        if self.starts:
            self.reader.jump(self.starts[max(0, min(at, len(self.starts) - 1))])

    def _blocks(self, job: Job) -> tuple[list[Block], list[int], str]:
        blocks, starts, every = list[Block](), [], []
        for turn in listing.turns(job.scope, self.session.id):
            if turn.depth or self.actor not in (None, turn.actor):
                continue
            heading = [*prose(gist(turn, 300), "bold", ("▌ ", person(turn.actor)[1])), GAP]
            for edit in turn.caused(ev.EDIT):
                starts.append(len(blocks))
                blocks += [*heading, *edit_blocks([edit]), GAP]
                heading = []
                every.append(edit)
        files = by_file(every)
        added, removed = sum(f.added for f in files), sum(f.removed for f in files)
        whose = f" by {self.actor}" if self.actor else ""
        return (
            blocks,
            starts,
            f"Full diff{whose}: {counted(len(files), 'file')}, +{added} -{removed}",
        )

    def _show(self, found: tuple[list[Block], list[int], str]) -> None:
        blocks, self.starts, title = found
        self.reader.retitle(title)
        self.reader.show(blocks, None, NO_EDITS)
