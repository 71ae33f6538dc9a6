"""Driving the terminal interface with Textual's pilot, and reading its screen as a person does."""

import asyncio
from contextlib import asynccontextmanager
from functools import wraps

from textual._xterm_parser import XTermParser
from textual.events import Key

from backstory.tui.app import Backstory
from backstory.tui.jobs import Place


def driven(test):
    """Lets pytest run an `async def` test."""

    @wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(asyncio.wait_for(test(*arguments, **fixtures), 300))

    return run


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def settle(self):
        """Until every job has been answered, including those that answers start."""
        calm = 0
        # Each round drains the queues once. On a busy machine, time alone says nothing.
        while calm < 6:
            await self.pilot.pause(0.005)
            calm = 0 if any(not worker.is_finished for worker in self.app.workers) else calm + 1

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()
        return self.text

    async def type(self, keys):
        """All at once, as a fast typist does."""
        for key in keys:
            typed = XTermParser().feed(key) if len(key) == 1 else [Key(key, None)]
            for event in typed:
                self.app.post_message(event)
        await self.settle()
        return self.text

    async def until(self, wanted):
        while not wanted():
            await self.settle()

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def page(self):
        return type(self.app.screen).__name__

    @property
    def chosen(self):
        """The lines under the cursor of the pane that keys move."""
        pane = self.app.focused if hasattr(self.app.focused, "selects") else None
        lines = self.pane(pane.id).split("\n") if pane else self.text.split("\n")
        return "\n".join(line for line in lines if "▎" in line)

    @property
    def notices(self):
        return " ".join(notice.message for notice in self.app._notifications)

    def pane(self, id_):
        """Empty if it is not on the screen."""
        region = self.app.screen.query_one(f"#{id_}").region
        strips = self.app.screen._compositor.render_strips()[region.y : region.bottom]
        return "\n".join(strip.crop(region.x, region.right).text for strip in strips)


@asynccontextmanager
async def opened(folder, size=(200, 50), teams=()):
    async with Backstory(Place(folder, teams)).run_test(size=size) as pilot:
        driver = Driver(pilot)
        await driver.settle()
        yield driver
