"""A session under review: choosing a prompt shows the thoughts, files and diff that it caused."""

import asyncio
from collections.abc import Iterable
from typing import Any, ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.containers import Container
from textual.widget import Widget

from backstory.index.catalogue import Filters
from backstory.model import events as ev
from backstory.model.display import NO_EDITS, session_counts, session_facts
from backstory.model.errors import BackstoryError
from backstory.model.turns import FileChange, Turn, by_file
from backstory.services.browsing import listing
from backstory.tui import finding, syntax
from backstory.tui.bars import Bar
from backstory.tui.contributors import Contributors, next_person
from backstory.tui.diffs import edit_blocks
from backstory.tui.finding import Target
from backstory.tui.full_diff import FullDiff
from backstory.tui.jobs import Job
from backstory.tui.keys import key
from backstory.tui.pane import Pane
from backstory.tui.prompt_rows import PromptRows
from backstory.tui.reader import Reader
from backstory.tui.steps import step_blocks
from backstory.tui.texts import GAP, Block, line, spread
from backstory.tui.traces import file_line
from backstory.tui.view import Page

_PATIENCE = 0.15
_OTHER_PROMPTS = "This prompt edited no file. Press `d` for the session's full diff."


class Inspect(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("tab,right,l", "pane(1)", "Go to the next pane", "pane"),
        key("shift+tab,left,h", "pane(-1)", "Go to the pane before"),
        *(key(str(n), f"numbered({n})", "Go to that pane") for n in range(1, 5)),
        key("enter", "enter", "Read the prompt's thoughts, or the file's diff"),
        key("right_square_bracket", "turn(1)", "Go to the next prompt, from any pane"),
        key("left_square_bracket", "turn(-1)", "Go to the prompt before"),
        key("d", "diff", "See the session's full diff", "diff"),
        key("c", "contributors", "See who contributed what", "people"),
        key("f", "next_person", "Show only the next person's prompts"),
        key("t", "tools", "Show tool calls and their output whole, or stop", "tools"),
        key("z", "zoom", "Fill the screen with this pane, or stop"),
        key("y", "copy", "Copy the prompt, last answer, path or diff"),
        key("slash", "search", "Search this session", "search"),
        key("m", "chat", "Ask about this session", "ask"),
        key("b", "blame", "See who prompted each line of this file"),
    ]

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target, self.turns = target, list[Turn]()
        self.actor: str | None = None
        self._ahead: asyncio.Task[list[Turn] | BackstoryError] | None = None
        self.whole = self.zoomed = False
        self.rows, self.file_starts = PromptRows(), list[int]()
        self.prompts = Pane(
            "prompts", "1 Prompts", self.rows.row, self._show_turn, lead=self.rows.lead
        )
        self.thoughts = Reader("thoughts", "2 Thoughts")
        self.files = Pane[FileChange]("files", "3 Files", file_line, self._show_file)
        self.diff = Reader("diff", "4 Diff")
        self.panes: list[Pane[Any]] = [self.prompts, self.thoughts, self.files, self.diff]
        self.current: Pane[Any] = self.prompts
        self.facts = Bar(self._facts, "facts")
        self.lists = Container(self.prompts, self.files, id="lists")

    def body(self) -> Iterable[Widget]:
        self._arrange()
        yield self.facts
        yield Container(self.lists, self.thoughts, self.diff, classes="pair")

    async def read_ahead(self) -> None:
        """Before it is shown. A quick session is then drawn once, and never without its text."""
        self._ahead = asyncio.create_task(Job(self.app.place).run(self._read))
        await asyncio.wait([self._ahead], timeout=_PATIENCE)

    def load(self) -> None:
        ahead, self._ahead = self._ahead, None
        if ahead is None:
            self.read("turns", self._read, self._take, self.leave)
        elif ahead.done():
            self._arrived(ahead.result())
        else:
            self.prompts.show([], empty="Reading…")
            ahead.add_done_callback(
                lambda _: self.call_later(lambda: self._arrived(ahead.result()))
            )

    def _arrived(self, found: list[Turn] | BackstoryError) -> None:
        if isinstance(found, BackstoryError):
            self.call_later(self.leave, found)
        elif not self.turns:
            self._take(found)

    def _read(self, job: Job) -> list[Turn]:
        turns = listing.turns(job.scope, self.target.session, whole_thread=True)
        syntax.prepare(turns[0].session.files)
        return turns

    def only(self, actor: str | None, at: Turn | None = None, stay: bool = False) -> None:
        self.actor, at = actor, at or self.prompts.selected
        shown = self.rows.choose(self.turns, actor)
        index = shown.index(at) if at in shown else 0
        self.prompts.retitle(f"1 Prompts by {actor}" if actor else "1 Prompts")
        self.prompts.show(shown, None if stay and index == self.prompts.cursor else index)
        self._show_turn(stay)

    def on_resize(self) -> None:
        self._arrange()

    def on_descendant_focus(self) -> None:
        if isinstance(self.focused, Pane):
            self.current = self.focused

    def action_pane(self, by: int) -> None:
        self._go(self.panes[(self.panes.index(self.current) + by) % len(self.panes)])

    def action_numbered(self, number: int) -> None:
        self._go(self.panes[number - 1])

    def action_enter(self) -> None:
        if self.current.selects:
            self.action_pane(1)

    def action_turn(self, by: int) -> None:
        self.prompts.action_step(by)

    def action_tools(self) -> None:
        self.whole = not self.whole
        if turn := self.prompts.selected:
            below = (block.anchor for block in self.thoughts.items[self.thoughts.top :])
            blocks = step_blocks(turn, self.whole)
            places = {block.anchor: n for n, block in reversed(list(enumerate(blocks)))}
            at = next((places[id_] for id_ in below if id_ and id_ in places), 0)
            self.thoughts.show(blocks, at if self.thoughts.top else 0)

    def action_zoom(self) -> None:
        self.zoomed = not self.zoomed
        self._arrange()

    def action_next_person(self) -> None:
        self.only(next_person(dict.fromkeys(turn.actor for turn in self.turns), self.actor))

    async def action_contributors(self) -> None:
        await self.app.show(Contributors(self.only, self.actor, self.target.session))

    async def action_diff(self) -> None:
        if turn := self.prompts.selected:
            await self.app.show(FullDiff(turn.session, self.actor))

    async def action_search(self) -> None:
        if turn := self.prompts.selected:
            await self.app.search(Filters(session=turn.session.id))

    async def action_chat(self) -> None:
        await self.app.chat(turn.session if (turn := self.prompts.selected) else None)

    async def action_blame(self) -> None:
        turn, file = self.prompts.selected, self.files.selected
        await self.app.blame(*((file.path, turn.session.project) if turn and file else ()))

    def action_copy(self) -> None:
        turn, file = self.prompts.selected, self.files.selected
        answers = [step for step in turn.steps if step.kind == ev.ANSWER] if turn else []
        choices = (
            (turn.opening.text if turn and turn.opening else "", "the prompt"),
            (answers[-1].text if answers else "", "the last answer"),
            (file.path if file else "", "the path"),
            ("\n".join(edit.text for edit in file.edits) if file else "", "the diff"),
        )
        self.app.copy(*choices[self.panes.index(self.current)])

    def action_back(self) -> None:
        self.action_zoom() if self.zoomed else super().action_back()

    def _take(self, turns: list[Turn]) -> None:
        before, self.turns = self.prompts.selected, turns
        if before:
            event = before.first_event
            here = Target(before.session.id, event.id if event else "")
            self.only(self.actor, finding.turn_of(turns, here), stay=True)
            return
        target = self.target
        self.thoughts.marked = self.diff.marked = target.pattern
        self.only(None, finding.turn_of(turns, target))
        for number, file in enumerate(self.files.items):
            if any(edit.id == target.event for edit in file.edits):
                self.files.go_to(number)
                self._go(self.diff)
        for reader in (self.thoughts, self.diff):
            found = finding.block_of(reader.items, target)
            if found is not None and (reader is self.thoughts or self.current is reader):
                reader.find(found)
                if self.current is self.prompts:
                    self._go(reader)

    def _show_turn(self, stay: bool = False) -> None:
        if (turn := self.prompts.selected) is None:
            return
        self.title = turn.session.title
        for bar in self.query(Bar):
            bar.refresh()
        reasoned = any(step.kind == ev.REASONING for step in turn.steps)
        self.thoughts.retitle("2 Thoughts" if reasoned else "2 Steps (no reasoning recorded)")
        self.thoughts.show(step_blocks(turn, self.whole, self.target.event), None if stay else 0)
        self.files.show(by_file(turn.caused(ev.EDIT)), None if stay else 0, "None for this prompt.")
        blocks, self.file_starts = list[Block](), []
        for file in self.files.items:
            self.file_starts.append(len(blocks))
            blocks += [*edit_blocks(file.edits), GAP]
        edited = any(turn.session.edits for turn in self.turns)
        self.diff.show(blocks[:-1], None if stay else 0, _OTHER_PROMPTS if edited else NO_EDITS)

    def _show_file(self) -> None:
        self.diff.jump(self.file_starts[self.files.cursor])

    def _facts(self, width: int) -> Text:
        if (turn := self.prompts.selected) is None:
            return Text()
        left, right = session_facts(turn.session), session_counts(turn.session)
        if width > 120:
            left.append(turn.session.id)
        elif width < 100 and turn.session.branch:
            left.remove(turn.session.branch)
        return spread(line((" · ".join(left), "muted")), line((" · ".join(right), "muted")), width)

    def _go(self, pane: Pane[Any]) -> None:
        self.current = pane
        self._arrange()
        self.set_focus(pane)

    def _arrange(self) -> None:
        """Four panes, or three, or two stacked. Those that give way follow the focus."""
        pair = self.panes[:2] if self.current in self.panes[:2] else self.panes[2:]
        by_width: dict[str, list[Pane[Any]]] = {
            "-wide": self.panes,
            "-medium": [self.prompts, self.files, *pair],
        }
        shown = [self.current] if self.zoomed else by_width.get(self.breadth, pair)
        for pane in self.panes:
            pane.display = pane in shown
        self.lists.display = self.prompts.display or self.files.display
        self.set_class(self.zoomed, "-zoomed")
