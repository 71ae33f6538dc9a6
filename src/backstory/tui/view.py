"""What every screen has: a way to read without waiting, and the keys that work anywhere."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.events import ScreenResume
from textual.screen import Screen
from textual.widget import Widget

from backstory.model.errors import BackstoryError
from backstory.tui.bars import KeyBar, TopBar
from backstory.tui.jobs import Job
from backstory.tui.keys import ANYWHERE, key

if TYPE_CHECKING:
    from backstory.tui.app import Backstory

T = TypeVar("T")


class View(Screen[None], inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [key("escape", "back", "Go back", "back")]
    AUTO_FOCUS = "*"

    if TYPE_CHECKING:
        app: Backstory

    def __init__(self) -> None:
        super().__init__()
        self._turnstiles: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._latest: dict[str, object] = {}
        self._outdated = False

    def body(self) -> Iterable[Widget]:
        raise NotImplementedError

    def load(self) -> None:
        """Read what it shows. Called at first, and whenever any process changes the history."""

    def compose(self) -> ComposeResult:
        yield from self.body()
        yield KeyBar()

    def on_mount(self) -> None:
        self.load()

    def history_changed(self) -> None:
        if self.is_current:
            self.load()
        else:
            self._outdated = True

    def on_screen_resume(self, event: ScreenResume) -> None:
        event.refresh_styles = False  # There is one theme, so every style is as it was.
        if self._outdated:
            self._outdated = False
            self.load()

    def read(
        self,
        name: str,
        work: Callable[[Job], T],
        then: Callable[[T], object],
        failed: Callable[[BackstoryError], object] | None = None,
    ) -> None:
        """Of the reads with one name, one runs at a time and only the latest is answered."""

        async def run() -> None:
            async with self._turnstiles[name]:
                if self._latest[name] is run:
                    self.call_later(answer, await Job(self.app.place).run(work))

        def answer(result: T | BackstoryError) -> object:
            if self._latest[name] is not run:
                return None
            if isinstance(result, BackstoryError):
                return (failed or self.app.complain)(result)
            return then(result)

        if self.is_attached:
            self._latest[name] = run
            self.app.start(run, self)

    def change(
        self,
        doing: str,
        work: Callable[[Job], T],
        then: Callable[[T], object],
        failed: Callable[[BackstoryError], object],
    ) -> None:
        """It goes on if the screen closes, and then only a failure is reported."""

        def tell(error: BackstoryError) -> None:
            if not self.call_later(failed, error):
                self.app.complain(error)

        self.app.change(doing, work, lambda result: self.call_later(then, result), tell)

    def close(self) -> None:
        if self.is_active:
            self.app.pop_screen()

    def leave(self, error: BackstoryError) -> None:
        """For a read that the screen cannot do without. What was forgotten must not stay on it."""
        if self.is_current:
            self.app.complain(error)
            while self in self.app.screen_stack:  # It shows through a dialog.
                self.app.pop_screen()
        else:
            self._outdated = True

    def action_back(self) -> None:
        self.close()


class Page(View):
    """A view that fills the terminal."""

    BINDINGS: ClassVar[list[BindingType]] = [*ANYWHERE]

    @property
    def breadth(self) -> str:
        width = self.app.size.width
        return "-wide" if width >= 140 else "-medium" if width >= 100 else "-narrow"

    def on_resize(self) -> None:
        self._fit()

    def _fit(self) -> None:
        """Textual's breakpoints apply only after a first layout, which would then be done twice."""
        wanted = {name: name == self.breadth for name in ("-wide", "-medium", "-narrow")}
        self.update_classes(wanted | {"-short": self.app.size.height < 36})

    def compose(self) -> ComposeResult:
        self._fit()
        yield TopBar(lambda width: self.app.status.line(self.title or "", width))
        yield from super().compose()

    async def action_search(self) -> None:
        await self.app.search()

    async def action_chat(self) -> None:
        await self.app.chat()

    async def action_blame(self) -> None:
        await self.app.blame()


class Dialog(View):
    """A view in a box, over the one that opened it."""
