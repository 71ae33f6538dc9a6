"""Draw docs/tui.svg from the demo's sample: Bob reviews a session of Alice's."""

import asyncio
import os
import re
import tempfile
import time
from pathlib import Path

from backstory.cli.demo import SAMPLE, Teammate
from backstory.tui.app import Backstory
from backstory.tui.jobs import Place


async def drawn(checkout: Path, session: str) -> str:
    app = Backstory(Place(checkout))
    async with app.run_test(size=(140, 21)) as pilot:
        await app.open_source(session)
        while not app.status.glance or any(not worker.is_finished for worker in app.workers):
            await pilot.pause(0.2)
        app.status.pulled = None  # It would differ every time.
        app.screen.query("TopBar").refresh()
        await pilot.pause()
        return app.export_screenshot(title="backstory", simplify=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        link = "--remote", str(folder / "history.git"), "--no-auto-sync"
        for person in ("alice", "bob"):
            teammate = Teammate(folder, person)
            teammate.run("", "init", "--actor", person, *link)
            teammate.run("", "push", "--yes")
        os.environ.clear()
        os.environ.update(teammate.env, TZ="UTC")
        os.environ.pop("NO_COLOR", None)
        time.tzset()
        picture = asyncio.run(drawn(teammate.checkout, next(SAMPLE.rglob("5677a250*")).stem))
    # Rich names a font on a content network. The reader's own will do.
    picture = re.sub(r"\s*(@font-face \{.*?\}|<!--.*?-->)", "", picture, flags=re.DOTALL)
    picture = picture.replace("Fira Code", "Menlo, Consolas, DejaVu Sans Mono")
    picture = picture.replace("<svg ", '<svg xml:space="preserve" ', 1)
    Path(__file__).with_name("tui.svg").write_text(picture, "utf-8")


if __name__ == "__main__":
    main()
