"""One browser tab: it follows links, takes forms, and draws again when the data changes."""

import asyncio
from collections.abc import Callable
from itertools import count

from nicegui import background_tasks, ui
from nicegui.elements.echart import EChart

from backstory.system import files
from backstory.web.pages import frame, parts, routes, search
from backstory.web.pages.addresses import Address
from backstory.web.pages.charts import Options
from backstory.web.pages.tree import Node, Tree, encoded, h
from backstory.web.pages.view import LATER, View
from backstory.web.site import Site, Visit

POLL_SECONDS = 1.0
_FOLLOW = "(point) => point.data?.href && backstory.go(point.data.href)"


class Region(Tree):
    """A part that is drawn by itself. Only the last drawing that was begun is shown."""

    def __init__(self, site: Site) -> None:
        super().__init__()
        self.site, self.drawing = site, 0

    def blank(self) -> None:
        self.drawing += 1
        self.show(encoded(h("div")))

    async def draw(self, make: Callable[[Visit], Node]) -> None:
        drawing = self.drawing = self.drawing + 1
        try:
            tree = await self.site.run(lambda visit: encoded(make(visit)))
        except Exception as error:
            tree = encoded(parts.failure(routes.explained(error)))
        if drawing == self.drawing and not self.is_deleted:
            self.show(tree)


class Window:
    def __init__(self, site: Site, address: str) -> None:
        self.site, self.at, self.typed = site, Address(address), ""
        self.numbers, self.visit, self.drawing = count(1), 0, 0
        self.stamp: object = None
        self.view, self.shown = View("", None), ""
        self.charts: dict[str, EChart] = {}
        self.page, self.notice = Tree(), Tree()
        with self.page.add_slot(LATER):
            self.later = Region(site)
        with self.page.add_slot(search.SLOT):
            self.hits = Region(site)
        self.hits.show(encoded(search.nothing_typed()))
        ui.on("visit", lambda event: self.go(str(event.args)))
        ui.on("act", lambda event: self.act(*event.args))
        ui.on("typed", lambda event: self.search(str(event.args)), throttle=0.05)

    async def open(self) -> None:
        self.stamp = await self.site.stamp()
        await self._draw()
        background_tasks.create(self._fill())
        ui.timer(POLL_SECONDS, self._poll, immediate=False)

    async def go(self, address: str) -> None:
        self.at, self.visit = Address(address), next(self.numbers)
        if await self._draw():
            await self._fill()

    async def search(self, typed: str) -> None:
        self.typed = typed
        await self.hits.draw(lambda visit: search.hits(visit, typed))

    async def act(self, name: str, fields: dict[str, str]) -> None:
        at, action = self.at, routes.ACTIONS[name]
        try:
            done = await self.site.run(lambda visit: action(visit, at, fields))
        except Exception as error:
            failure = routes.explained(error)
            self._tell(failure.with_hint, failed=True)
            return
        self._tell(done.notice)
        await self.go(done.address if done.address and self.at is at else self.at.text)

    def _tell(self, text: str, failed: bool = False) -> None:
        self.notice.show(encoded(frame.notice(text, failed, next(self.numbers))))

    async def _poll(self) -> None:
        # Taken before the drawing, so a change that comes during one causes another.
        stamp, file = await self.site.stamp(), self.view.file
        if stamp != self.stamp or (file and files.stamp_of(file[0]) != file[1]):
            self.stamp = stamp
            await asyncio.gather(self._draw(), self.search(self.typed))
            await self._fill()

    async def _draw(self) -> bool:
        """False if a later drawing has taken its place."""
        at, number = self.at, self.visit
        drawing = self.drawing = self.drawing + 1

        def drawn() -> tuple[View, str]:
            view = routes.view(self.site, at)
            return view, encoded(frame.around(view, at, number))

        view, tree = await asyncio.to_thread(drawn)
        if drawing != self.drawing or self.page.is_deleted:
            return False
        if self.shown != at.text or not view.later:
            self.later.blank()
        self.view, self.shown = view, at.text
        self._place(view.charts)
        self.page.show(tree)
        return True

    async def _fill(self) -> None:
        if self.view.later:
            await self.later.draw(self.view.later)

    def _place(self, charts: dict[str, Options]) -> None:
        for name in self.charts.keys() - charts.keys():
            self.charts.pop(name).delete()
            del self.page.slots[name]
        for name, options in charts.items():
            if name not in self.charts:
                with self.page.add_slot(name):
                    self.charts[name] = ui.echart(options, renderer="svg")
                self.charts[name].on("componentClick", js_handler=_FOLLOW)
            elif self.charts[name].options != options:
                self.charts[name].props["options"] = options
