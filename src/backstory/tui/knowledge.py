"""The team's knowledge: read it, and pin, correct or retire it."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.binding import BindingType
from textual.containers import Container
from textual.widget import Widget

from backstory.index.catalogue import Filters
from backstory.index.entities import Wanted
from backstory.model import events as ev
from backstory.model.display import inert
from backstory.model.errors import BackstoryError
from backstory.model.knowledge.graph import Entity
from backstory.model.knowledge.graph_display import knowledge_facts
from backstory.model.sessions import one_line
from backstory.services import background
from backstory.services.knowledge import entity_lists, knowledge
from backstory.services.knowledge.knowledge import Detail
from backstory.services.project import Project
from backstory.tui.jobs import Job
from backstory.tui.keys import key
from backstory.tui.lazy_rows import Rows, around
from backstory.tui.palette import colour_of
from backstory.tui.pane import Pane
from backstory.tui.reader import Reader
from backstory.tui.status import SAVING
from backstory.tui.texts import GAP, cell, fixed, line, prose
from backstory.tui.view import Page

_KINDS = {"dead-end": "bad", "gotcha": "warning", "decision": "good"}
_NONE_YET = """Nothing yet. Backstory draws decisions, dead ends and gotchas from your sessions.

Press `n` to write something down, or `s` to capture and pull."""
_SHARED = "Your agents are told it at once, and your teammates' after your next push."


class Knowledge(Page):
    TITLE = "Knowledge"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "source", "Open the session that it came from", "source"),
        key("asterisk", "mark('pinned')", "Pin it, or unpin it", "pin"),
        key("e", "correct", "Correct it", "correct"),
        key("x", "mark('retired')", "Retire it, or bring it back", "retire"),
        key("n", "new", "Write something down", "new"),
        key("v", "retired", "Show what is retired too, or stop", "retired"),
        key("slash", "search", "Search the knowledge", "search"),
        key("tab,shift+tab", "app.focus_next", "Go to the other pane"),
        key("escape,K", "back", "Go back", "back"),
    ]

    def __init__(self, wanted: str = "") -> None:
        super().__init__()
        self.wanted, self.with_retired = wanted, False
        self.kept = {wanted}
        """Listed even if retired, so that retiring one by mistake can be undone in place."""
        self.list = Pane[Entity | None]("entries", "Knowledge", _row, self._describe)
        self.detail = Reader("entry", "Entry")

    def body(self) -> Iterable[Widget]:
        yield Container(self.list, self.detail, classes="pair")

    def load(self) -> None:
        listed = Wanted(retired=self.with_retired, even_retired=set(self.kept))
        chosen, cursor = self._chosen(), self.list.cursor

        def work(job: Job) -> tuple[int, entity_lists.Page]:
            at = entity_lists.position(job.scope, listed, chosen) if chosen else None
            at = cursor if at is None else at
            return at, _stretch(job, listed, at)

        def show(found: tuple[int, entity_lists.Page]) -> None:
            if self._chosen() != chosen:
                self.load()  # The cursor moved meanwhile.
                return
            at, page = found
            rows = Rows[Entity](page.total, lambda index: self._fetch(rows, listed, index))
            self.list.show(rows, None if at == self.list.cursor else at, _NONE_YET)
            self.list.retitle("Knowledge" + ", with what is retired" * self.with_retired)
            self.wanted = ""
            self._take(rows, at, page)

        def failed(error: BackstoryError) -> None:
            self.list.fail(error)
            self._describe()

        self.read("entries", work, show, failed)

    def on_mount(self) -> None:
        def learn(job: Job) -> None:
            background.learn(*job.scope, progress=job)

        self.app.change("Learning", learn, lambda _: None)

    def action_source(self) -> None:
        if (entity := self.list.selected) and entity.sources:
            self.read(
                "source",
                lambda job: knowledge.source_event(job.scope, entity),
                lambda event: self.app.open_source(entity.sources[0], event),
            )
        elif entity:
            self.app.say("It names no session.")

    def action_mark(self, mark: str) -> None:
        if entity := self.list.selected:
            details = {mark: None if entity.details.get(mark) else True}
            self.kept.add(entity.id)
            self.app.change(
                SAVING,
                lambda job: _changed(
                    job, entity, lambda p: knowledge.mark(p, entity.id, **details)
                ),
                lambda _: None,
            )

    async def action_correct(self) -> None:
        from backstory.tui.editor import Editor

        if entity := self.list.selected:

            def save(job: Job, text: str) -> Entity:
                if text == inert(entity.text).strip():
                    return entity
                return _changed(job, entity, lambda p: knowledge.edit(p, entity.id, text, None))

            editor = Editor(
                f"Correct this {entity.kind}", _SHARED, entity.text, save, self._go, True
            )
            await self.app.show(editor)

    async def action_new(self) -> None:
        from backstory.tui.editor import Editor

        def save(job: Job, text: str) -> Entity:
            return _changed(job, None, lambda project: knowledge.add(project, text, "note"))

        await self.app.show(Editor("One fact", _SHARED, "", save, self._go, lines=True))

    def action_retired(self) -> None:
        self.with_retired, self.kept = not self.with_retired, set()
        self.load()

    async def action_search(self) -> None:
        await self.app.search(Filters(kinds=(ev.KNOWLEDGE,)))

    def _chosen(self) -> str:
        return self.wanted or (self.list.selected.id if self.list.selected else "")

    def _fetch(self, rows: Rows[Entity], listed: Wanted, at: int) -> None:
        self.read("rows", lambda job: _stretch(job, listed, at), partial(self._take, rows, at))

    def _take(self, rows: Rows[Entity], at: int, page: entity_lists.Page) -> None:
        is_known = self.list.cursor in rows.loaded
        for index, row in zip(around(at), page.rows, strict=False):
            rows.loaded.setdefault(index, row.entity)
        self.list.redraw()
        if not is_known:
            self._describe()

    def _go(self, entity: Entity) -> None:
        self.wanted = entity.id
        self.load()

    def _describe(self) -> None:
        """The text at once, and then what takes git or the graph to find out."""
        if (entity := self.list.selected) is None:
            self.detail.show([])
            return

        def show(detail: Detail) -> None:
            if self.list.selected is not entity:
                return
            facts = knowledge_facts(detail.entity, detail.private, detail.stale, detail.relations)
            rows = [
                fixed((label.ljust(9), "muted"), value, (f"  {remark}", "muted"))
                for label, value, remark in facts
            ]
            self.detail.show([*prose(detail.entity.text, markdown=True), GAP, *rows])

        show(Detail(entity, False, None, []))
        self.read("entry", lambda job: knowledge.show(job.scope, entity.id), show, lambda _: None)


def _stretch(job: Job, listed: Wanted, middle: int) -> entity_lists.Page:
    wanted = around(middle)
    return entity_lists.page(job.scope, listed, wanted.start, len(wanted), once=True)


def _changed(job: Job, entity: Entity | None, change: Callable[[Project], Entity]) -> Entity:
    changed = change(knowledge.holder(job.scope, entity.id) if entity else job.here)
    background.wake()
    return changed


def _row(entity: Entity | None, width: int) -> list[Text]:
    if entity is None:
        return [line(("…", "faint"))]
    mark = (
        ("✗ ", "bad")
        if entity.is_retired
        else ("★ " if entity.details.get("pinned") else "  ", "key")
    )
    return [
        line(
            mark,
            (cell(entity.kind, 11), _KINDS.get(entity.kind, "tool")),
            (cell(entity.actor, 8), colour_of(entity.actor)),
            " ",
            (one_line(entity.text, 300), "faint" if entity.is_retired else ""),
        )
    ]
