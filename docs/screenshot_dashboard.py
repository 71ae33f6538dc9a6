"""Draw docs/dashboard.png from the demo's sample: Bob reads a session of Alice's."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from backstory.cli.demo import Teammate

sys.path.append(str(Path(__file__).parents[1] / "bench"))
import chromium


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        link = "--remote", str(folder / "history.git"), "--no-auto-sync"
        for person in ("alice", "bob"):
            teammate = Teammate(folder, person)
            teammate.run("", "init", "--actor", person, *link)
            teammate.run("", "push", "--yes")
        command = [sys.executable, "-m", "backstory", "serve", "--port", "0", "--json"]
        env = teammate.env | {"TZ": "UTC"}
        with (
            chromium.started() as browser,
            subprocess.Popen(
                command, cwd=teammate.checkout, env=env, stdout=subprocess.PIPE
            ) as server,
        ):
            try:
                page = browser.new_page(viewport={"width": 1280, "height": 776})
                page.goto(json.loads(server.stdout.readline())["url"])
                page.locator(".item", has_text="refund").last.click()
                page.locator("summary:has(.changed)").last.click()
                page.mouse.move(0, 0)
                page.screenshot(path=Path(__file__).with_name("dashboard.png"))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
