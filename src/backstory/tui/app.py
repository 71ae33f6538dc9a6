"""The application: its place, its changes to the history, and the way to each screen.

A screen's module loads when it is first opened, so that the first screen comes sooner.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from textual.app import App
from textual.binding import BindingType
from textual.screen import Screen

from backstory.index.catalogue import Filters
from backstory.model import events as ev
from backstory.model.display import inert
from backstory.model.errors import BackstoryError
from backstory.model.sessions import Session
from backstory.services.browsing import listing
from backstory.tui import palette
from backstory.tui.bars import TopBar
from backstory.tui.browse import Browse
from backstory.tui.jobs import Job, Place
from backstory.tui.keys import key
from backstory.tui.status import PUSHING, SAVING, Status, read_status
from backstory.tui.view import View

if TYPE_CHECKING:
    from backstory.tui.chat import Exchange

T = TypeVar("T")

_WATCH_SECONDS = 1.0


class Backstory(App[None], inherit_bindings=False):
    TITLE = "Backstory"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [key("ctrl+c,ctrl+q", "quit", "Quit")]

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.register_theme(palette.THEME)
        self.theme = palette.THEME.name
        self.console.push_theme(palette.STYLES)
        self.first_place = self.place = place
        self.environment = dict(os.environ)
        self._on_their_way: set[str] = set()
        """Complaints that Textual has queued, and does not list yet."""
        self.status, self.browse = Status(), Browse()
        self.exchanges: list[Exchange] = []
        self.asking, self._changing, self._looking = asyncio.Lock(), asyncio.Lock(), asyncio.Lock()
        self.under_way: list[tuple[str, Place]] = []
        self._version: object = None
        self._leaving = False

    def get_default_screen(self) -> Screen[None]:
        return self.browse

    def on_mount(self) -> None:
        self.set_interval(_WATCH_SECONDS, lambda: None if self._looking.locked() else self.look())

    def listed(self) -> None:
        """The first sessions are on the screen, so the rest of starting up can have the CPU."""
        from backstory.tui import syncing

        def warm_up(_: Job) -> None:
            for name in ("inspect", "search"):
                import_module(f"backstory.tui.{name}")
            import_module("backstory.tui.syntax").prepare(edited)

        edited = [path for row in self.browse.rows.loaded.values() for path in row.session.files]
        self.look()
        self.browse.read("warm", warm_up, lambda _: syncing.on_open(self))

    def start(self, task: Callable[[], Awaitable[None]], owner: View | None = None) -> None:
        """It is cancelled if its owner closes."""
        work: Callable[[], Any] = task
        (owner or self).run_worker(work)

    def look(self) -> None:
        """Have the screens read again if any process has changed the history."""

        async def run() -> None:
            async with self._looking:
                place = self.place
                found = await Job(place).run(lambda job: listing.version(job.scope))
                version = place, str(found) if isinstance(found, BackstoryError) else found
                if version == self._version:
                    return
                self._version = version
                for screen in self.screen_stack:
                    if isinstance(screen, View):
                        screen.call_later(screen.history_changed)
                status = await Job(place).run(read_status)
                if place == self.place:
                    self._set_status(Status() if isinstance(status, BackstoryError) else status)

        self.start(run)

    def change(
        self,
        doing: str,
        work: Callable[[Job], T],
        then: Callable[[T], object],
        failed: Callable[[BackstoryError], object] | None = None,
    ) -> None:
        """Changes run one at a time, in order, in the place where they were asked for."""
        job = Job(self.place)

        async def run() -> None:
            async with self._changing:
                self.status.doing = doing, job
                spinner = self.set_interval(1 / 8, self._redraw_status)
                result = await job.run(work)
                spinner.stop()
                self.status.doing = None
            self.under_way.remove((doing, job.place))
            self._redraw_status()
            if isinstance(result, BackstoryError):
                self._leaving = False
                self.call_later(failed or self.complain, result)
            elif self._leaving and not self._unfinished():
                self.exit()
            else:
                self.call_later(then, result)
            self.look()

        self.under_way.append((doing, job.place))
        self.start(run)

    def say(self, *lines: str, severity: Literal["information", "warning"] = "information") -> None:
        if lines:
            seconds = 4 if severity == "information" else 15
            self.notify(inert("\n".join(lines)), severity=severity, timeout=seconds, markup=False)

    def complain(self, error: BackstoryError) -> None:
        text = inert(f"{error.message}\n{error.hint}".strip())
        shown = {notice.message for notice in self._notifications}
        if text not in shown | self._on_their_way:
            self._on_their_way.add(text)
            self.notify(text, severity="error", timeout=10, markup=False)
            self.call_later(lambda: self._on_their_way.discard(text))

    def copy(self, text: str, what: str) -> None:
        if text:
            self.copy_to_clipboard(inert(text))
            self.say(f"Copied {what}.")

    def go_to(self, place: Place) -> None:
        """Nothing from the last place stays on any screen."""
        while len(self.screen_stack) > 1:
            self.pop_screen()
        self.place, self.exchanges, self._version = place, [], None
        self._set_status(Status())
        self.browse.start_over()

    async def show(self, screen: View) -> None:
        """Textual would otherwise paint it after each step of mounting it."""
        with self.batch_update():
            await self.push_screen(screen)

    async def open_source(
        self, session: str | None, id_: str = "", kind: str = "", words: tuple[str, ...] = ()
    ) -> None:
        """A session, at the event `id_` if one is given; or an entry of knowledge."""
        if kind == ev.KNOWLEDGE:
            await self.action_knowledge(id_)
        elif session:
            from backstory.tui.finding import Target
            from backstory.tui.inspect import Inspect

            screen = Inspect(Target(session, id_, words))
            await screen.read_ahead()
            await self.show(screen)

    async def search(self, filters: Filters | None = None) -> None:
        from backstory.tui.search import Search

        await self.show(Search(filters or Filters()))

    async def chat(self, session: Session | None = None) -> None:
        from backstory.tui.chat import Chat

        await self.show(Chat(session, self.exchanges))

    async def blame(self, path: str | None = None, project: str | None = None) -> None:
        from backstory.tui.blame import Blame
        from backstory.tui.file_picker import FilePicker

        await self.show(Blame(path, project) if path else FilePicker())

    async def action_knowledge(self, id_: str = "") -> None:
        from backstory.tui.knowledge import Knowledge

        if not isinstance(self.screen, Knowledge):
            await self.show(Knowledge(id_))

    async def action_push(self) -> None:
        from backstory.tui.push import Push

        await self.show(Push())

    async def action_places(self) -> None:
        from backstory.tui.places import Places

        await self.show(Places())

    async def action_settings(self) -> None:
        from backstory.tui.settings import Settings

        if not isinstance(self.screen, Settings):
            await self.show(Settings())

    async def action_help(self) -> None:
        from backstory.tui.help import Help

        await self.show(Help(self.screen))

    async def action_add_project(self) -> None:
        from backstory.tui import places

        await places.add_project(self)

    def action_next_project(self) -> None:
        from backstory.tui import places

        places.next_project(self)

    def action_sync(self) -> None:
        from backstory.tui import syncing

        syncing.sync(self)

    def action_pull(self) -> None:
        from backstory.tui import syncing

        syncing.pull(self)

    async def action_quit(self) -> None:
        """A sync can stop anywhere, but what the person saved or approved is finished first."""
        if self._leaving or not self._unfinished():
            self.exit()
        else:
            self._leaving = True
            self.say("Finishing first. Press q again to quit without it.", severity="warning")

    def _unfinished(self) -> bool:
        return any(doing in (SAVING, PUSHING) for doing, _ in self.under_way)

    def _set_status(self, status: Status) -> None:
        status.doing, self.status = self.status.doing, status
        self._redraw_status()

    def _redraw_status(self) -> None:
        for screen in self.screen_stack:
            screen.query(TopBar).refresh()
