"""The first screen: every session, newest first."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

from textual.binding import BindingType
from textual.containers import Container
from textual.widget import Widget

from backstory.model.errors import BackstoryError, NotSetUp
from backstory.model.sessions import Session
from backstory.services.browsing import listing
from backstory.services.browsing.listing import Row
from backstory.tui.jobs import Job
from backstory.tui.keys import key
from backstory.tui.lazy_rows import Rows, around
from backstory.tui.pane import Pane
from backstory.tui.reader import Reader
from backstory.tui.session_rows import Table
from backstory.tui.texts import Block
from backstory.tui.view import Page

_NONE_YET = """No sessions yet.

Use your coding agent in this repository, then press `s` to capture its sessions and pull your \
teammates'. Press `P` for another project."""


class Stretch(NamedTuple):
    start: int
    rows: list[Row]
    several_projects: bool


class Browse(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter,right,l", "open", "Open the session", "open"),
        key("g", "group", "Group by day, or stop", "by day"),
        key("c", "contributors", "See who contributed what", "people"),
        key("f", "next_person", "Show only the next person's sessions"),
        key("d", "diff", "See the session's full diff"),
        key("y", "copy", "Copy the session's id"),
        key("escape", "back", "Show everyone's sessions again"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.actor: str | None = None
        self.table, self.rows = Table(), Rows[Row](0, self._fetch)
        self._listed, self._used = False, False
        self.list = Pane(
            "sessions",
            "Sessions",
            self.table.row,
            moved=self._moved,
            lead=lambda index, width: self.table.day_above(self.rows, index, width),
            columns=self.table.headings,
        )
        self.preview = Reader("preview", "Preview")
        self.preview.can_focus = False

    def body(self) -> Iterable[Widget]:
        yield Container(self.list, self.preview, classes="pair")

    @property
    def session(self) -> Session | None:
        return row.session if (row := self.rows.loaded.get(self.list.cursor)) else None

    def load(self, from_top: bool = False) -> None:
        """Once it has been used, the cursor stays on its session, whatever arrives above it."""
        actor, kept = self.actor, self.session if self._used and not from_top else None

        def work(job: Job) -> tuple[int, int, Stretch]:
            at = listing.count(job.scope, actor, newer_than=kept) if kept else 0
            return listing.count(job.scope, actor), at, _stretch(job, actor, at)

        def show(found: tuple[int, int, Stretch]) -> None:
            total, at, stretch = found
            now = self.session if self._used and not from_top else None
            if now and now.id != (kept and kept.id):
                self.load()  # The cursor moved meanwhile.
                return
            self.rows = Rows(total, self._fetch)
            self.list.retitle(f"Sessions by {actor}" if actor else "Sessions")
            none = "None. Press `esc` for everyone's." if actor else _NONE_YET
            self.list.show(self.rows, None if kept else 0, none)
            if self.list.cursor != at:
                self.list.go_to(at)
            self._take(self.rows, stretch)
            self._tell_app()

        self.read("list", work, show, self._cannot)

    def start_over(self) -> None:
        self.actor, self._listed, self._used = None, False, False
        self.table.forget_widths()
        self._clear("")
        self.preview.show([])
        self.load(from_top=True)

    def only(self, actor: str | None) -> None:
        self.actor = actor
        self.load(from_top=True)

    def on_screen_suspend(self) -> None:
        self._used = True

    def on_resize(self) -> None:
        self.call_after_refresh(self._preview)

    async def action_open(self) -> None:
        if self.session:
            await self.app.open_source(self.session.id)

    async def action_diff(self) -> None:
        from backstory.tui.full_diff import FullDiff

        if self.session:
            await self.app.show(FullDiff(self.session))

    async def action_contributors(self) -> None:
        from backstory.tui.contributors import Contributors

        await self.app.show(Contributors(self.only, self.actor))

    def action_group(self) -> None:
        self.table.by_day = not self.table.by_day
        self.list.redraw()

    def action_next_person(self) -> None:
        from backstory.tui.contributors import next_person

        self.read(
            "people",
            lambda job: listing.actors(job.scope),
            lambda people: self.only(next_person(people, self.actor)),
        )

    def action_copy(self) -> None:
        if self.session:
            self.app.copy(self.session.id, "the session's id")

    def action_back(self) -> None:
        if self.actor:
            self.only(None)

    def _moved(self) -> None:
        self._used = True
        self._preview()

    def _cannot(self, error: BackstoryError) -> None:
        more = "\n\nPress `a` to set up a repository, or `P` to choose one that is."
        self._clear(error.with_hint + more * isinstance(error, NotSetUp))
        self._tell_app()

    def _clear(self, why: str) -> None:
        self.rows = Rows(0, self._fetch)
        self.list.show(self.rows, empty=why)
        self._preview()

    def _tell_app(self) -> None:
        if not self._listed:
            self._listed = True
            self.call_after_refresh(self.app.listed)

    def _fetch(self, index: int) -> None:
        actor, rows = self.actor, self.rows
        self.read("rows", lambda job: _stretch(job, actor, index), lambda s: self._take(rows, s))

    def _take(self, rows: Rows[Row], stretch: Stretch) -> None:
        rows.loaded.update(enumerate(stretch.rows, stretch.start))
        self.table.make_room(stretch.rows, stretch.several_projects)
        self.list.redraw()
        self.call_after_refresh(self._preview)

    def _preview(self) -> None:
        session = self.session if self.preview.display else None

        def work(job: Job) -> Sequence[Block]:
            if session is None:
                return []
            from backstory.tui.traces import overview

            return overview(session, listing.first_turns(job.scope, session.id))

        self.read("preview", work, self.preview.show, lambda _: self.preview.show([]))


def _stretch(job: Job, actor: str | None, middle: int) -> Stretch:
    wanted = around(middle)
    rows = listing.rows(job.scope, actor, wanted.start, wanted.stop)
    return Stretch(wanted.start, rows, len({project.id for project in job.scope}) > 1)
