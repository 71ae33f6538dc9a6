"""Time each page of the dashboard in Chromium, with 10,000 sessions and 20,000 entities.

A page is usable once its content is drawn, charts and slow parts included, and its socket is
connected. The server has just started, so a page's slowest time includes loading its libraries.
"""

import argparse
import os
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

import chromium
import make_knowledge
import tui
import web
from machine import Machine
from playwright.sync_api import Browser, Page
from timing import cpu_seconds

from backstory.index.catalogue import Filters
from backstory.services.browsing import sessions
from backstory.services.knowledge import knowledge
from backstory.services.project import project_at
from backstory.web.pages import addresses

ENTITIES = 20_000
WAYS = ("Cold cache", "Warm cache", "By a link", "Cold cache, CPU")


def prepare(machine: Machine, work: Path, corpus: Path | None) -> Path:
    is_new = not (machine.home / "shop").exists()
    repo = tui.prepare(machine, work, corpus)
    if is_new:
        (code,) = (corpus or work / "corpus").glob("repos/*")
        shutil.copytree(code, repo, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True)
        machine.run(repo, "git", "add", ".")
        machine.run(repo, "git", "commit", "-qm", "Add the code")
        make_knowledge.add(repo, ENTITIES, 10)
        add_long_session(machine, repo)
        machine.ask(repo, "push", "--yes")
    return repo


def add_long_session(machine: Machine, repo: Path) -> None:
    answer = (
        "I changed **two** things:\n\n- `load` is lazy\n- it retries\n\n```python\nload(3)\n```"
    )
    turns = [["user", "Carry on with the next part."], ["assistant", answer]] * 2500
    machine.ask(repo, "import", machine.write_chat(repo, "long", "2026-02-01T09:00", turns))


def places(repo: Path) -> dict[str, tuple[str, str]]:
    """Each page's address, and what is on it once it is whole."""
    project = project_at(repo)
    found = sessions.recent([project], Filters(), False, 0)
    longest = max(found, key=lambda session: session.tool_calls)
    edited = Counter(path for s in found for path in s.files if (repo / path).is_file())
    ((path, _),) = edited.most_common(1)
    newest = knowledge.entities([project])[0]
    (huge,) = sessions.changes([project], "huge")
    project.close_index()
    graph_drawn = ".canvas:has(.timeline svg path) .graph svg text"
    return {
        "Overview": ("/", ".health"),
        "Sessions": ("/sessions", ".item.session"),
        "Sessions, last page": ("/sessions?start=9950", ".item.session"),
        "Sessions that edited a file": (addresses.to("/sessions", file=path), ".item.session"),
        f"Transcript, {longest.tool_calls} tool calls": (f"/sessions/{longest.id}", ".prompt"),
        "Its changes": (f"/sessions/{longest.id}?show=changes", ".diff"),
        "Transcript, 2,500 turns": ("/sessions/long?start=4000", ".prompt"),
        "A 50,000-line diff": (f"/sessions/huge?event={huge.edit.id}&start=49000", ".diff"),
        "Knowledge": ("/knowledge", graph_drawn),
        "An entity": (addresses.entity(newest.id), f".split:has(.details) {graph_drawn}"),
        "A person's knowledge": ("/knowledge?about=person:bob", graph_drawn),
        "Files": ("/code", ".item.file"),
        f"A file that {edited[path]:,} sessions edited": (addresses.blame("", path), ".run"),
        "Why one of its lines": (addresses.blame("", path, 20), ".story h3"),
        "Usage": ("/usage", ".chart svg text"),
        "People": ("/people", "tbody .person"),
        "Teams": ("/teams", ".matrix"),
    }


def until(page: Page, whole: str) -> float:
    """Milliseconds since the document was asked for."""
    condition = f"window.did_handshake && document.querySelector({whole!r}) && performance.now()"
    return page.wait_for_function(condition, timeout=120_000).json_value()


def cpu(browser: Browser, server: int) -> float:
    """Milliseconds, in the server and all of Chromium. A busy machine changes them little."""
    tools = browser.new_browser_cdp_session()
    processes = tools.send("SystemInfo.getProcessInfo")["processInfo"]
    tools.detach()
    return 1000 * (cpu_seconds(server) + sum(process["cpuTime"] for process in processes))


def settled(browser: Browser, server: int) -> float:
    """Waits until opening the tab is over, which is no part of a page's time."""
    before, used = 0.0, cpu(browser, server)
    while used - before > 20:
        time.sleep(0.25)
        before, used = used, cpu(browser, server)
    return used


def measure(
    browser: Browser, server: int, url: str, wanted: dict[str, tuple[str, str]], runs: int
) -> None:
    origin, _, token = url.partition("/?")
    times: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(runs):
        for name, (address, whole) in wanted.items():
            with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
                page = context.new_page()
                page.goto(f"{origin}/openapi.json?{token}")
                for way in WAYS[:2]:
                    used = settled(browser, server)
                    page.goto(origin + address, wait_until="commit")
                    times[name, way].append(until(page, whole))
                    times[name, f"{way}, CPU"].append(cpu(browser, server) - used)
                page.evaluate("backstory.go('/nowhere')")
                until(page, ".page > .empty")
                began = page.evaluate("to => (backstory.go(to), performance.now())", address)
                times[name, WAYS[2]].append(until(page, whole) - began)
                if name == "Overview":
                    page.keyboard.press("Control+k")
                    for typed in ("the", "exception hand", "return the value of"):
                        began = page.evaluate("performance.now()")
                        page.fill("#palette input", typed)
                        done = until(page, f'.hits[data-typed="{typed}"] .item')
                        times["Search", WAYS[2]].append(done - began)
    print(f"| Median (slowest), ms | {' | '.join(WAYS)} |\n|---|--:|--:|--:|--:|")
    for name in [*wanted, "Search"]:
        each = (times[name, way] for way in WAYS)
        cells = [f"{median(ms):.0f} ({max(ms):.0f})" if ms else "" for ms in each]
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="a folder from make_corpus.py; it is only read")
    parser.add_argument("--keep", type=Path, help="a folder to keep the store in")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.keep or Path(scratch)).resolve()
        machine = Machine(work / "home")
        machine.env["BACKSTORY_EMBEDDING_MODEL"] = "off"
        os.environ.clear()
        os.environ.update(machine.env)
        repo = prepare(machine, work, options.corpus)
        wanted = places(repo)
        with web.serving(machine, repo) as server, chromium.started() as browser:
            measure(browser, server.pid, server.url, wanted, options.runs)


if __name__ == "__main__":
    main()
