"""Time the terminal interface on a pseudo-terminal, with 10,000 sessions in one project.

The first screen is timed until it shows sessions, in turn with a Textual app that shows one word.
A key is timed until the last byte that it causes, so a preview that follows it counts too,
and so do the repaints that Textual makes of what is already there.
"""

import argparse
import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from machine import Machine

EMPTY_APP = """
from textual.app import App
from textual.widgets import Static

class Empty(App):
    def compose(self):
        yield Static("READY")

Empty().run()
"""
QUIET = 0.4
DOWN, PAGE_DOWN, HOME, END, ESCAPE = "\x1b[B", "\x1b[6~", "\x1b[H", "\x1b[F", "\x1b"

Times = tuple[float, float]
"""By the clock, and on the CPU."""


class Terminal:
    def __init__(self, machine: Machine, cwd: Path, size: tuple[int, int], *command: str) -> None:
        self.ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        env = machine.env | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        self.began = time.perf_counter()
        self.process = subprocess.Popen(
            command, cwd=cwd, env=env, stdin=theirs, stdout=theirs, stderr=theirs
        )
        os.close(theirs)

    def cpu(self) -> float:
        """Seconds, in all its threads. Unlike the clock's, they change little on a busy machine."""
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def until(self, text: bytes) -> Times:
        shown = b""
        while text not in shown:
            if not select.select([self.ours], [], [], 60)[0]:
                raise SystemExit(f"{text!r} never appeared")
            shown += os.read(self.ours, 2**16)
        return time.perf_counter() - self.began, self.cpu()

    def press(self, keys: str) -> Times:
        used = self.cpu()
        began = last = time.perf_counter()
        os.write(self.ours, keys.encode())
        while select.select([self.ours], [], [], 10 if keys and last == began else QUIET)[0]:
            os.read(self.ours, 2**16)
            last = time.perf_counter()
        if keys and last == began:
            raise SystemExit(f"{keys!r} changed nothing")
        return last - began, self.cpu() - used

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.ours)


def steps(terminal: Terminal, word: str) -> Iterator[tuple[str, Times]]:
    """One visit. Each kind of key is pressed cold once, in a process that has just started."""
    for _ in range(4):
        yield "Move a row", terminal.press(DOWN)
        yield "Move a page", terminal.press(PAGE_DOWN)
        yield "Open a session", terminal.press("\r")
        terminal.press(ESCAPE)
    yield "Jump to the oldest", terminal.press(END)
    yield "Open a 1 MB line and a 50,000-line diff", terminal.press("\r")
    terminal.press("4")
    yield "Jump to that diff's end", terminal.press(END)
    terminal.press(ESCAPE)
    terminal.press(HOME)
    yield "Group by day", terminal.press("g")
    yield "Filter by person", terminal.press("f")
    terminal.press(ESCAPE)
    yield "Open search", terminal.press("/")
    for letter in word:
        yield "Search, each letter", terminal.press(letter)
    yield "Open a hit", terminal.press("\r")


def measure(machine: Machine, repo: Path, size: tuple[int, int], runs: int) -> None:
    times: defaultdict[str, list[Times]] = defaultdict(list)
    titles = [session["title"] for session in machine.ask(repo, "sessions")["sessions"]]
    for run in range(runs):
        empty = Terminal(machine, repo, size, sys.executable, "-c", EMPTY_APP)
        times["Empty Textual app"].append(empty.until(b"READY"))
        empty.close()
        terminal = Terminal(machine, repo, size, "backstory")
        times["First screen"].append(terminal.until(titles[0][:12].encode()))
        time.sleep(1)
        terminal.press("")
        for name, seconds in steps(terminal, " ".join(titles[run % len(titles)].split()[1:3])):
            times[name].append(seconds)
        terminal.close()
    print(f"\n| {size[0]}×{size[1]} | Count | Median, ms | Slowest | Median CPU |")
    print("|---|--:|--:|--:|--:|")
    medians = {}
    for name, each in times.items():
        clock, cpu = ([1000 * pair[n] for pair in each] for n in (0, 1))
        medians[name] = median(clock)
        print(
            f"| {name} | {len(each)} | {median(clock):.0f} | {max(clock):.0f} | {median(cpu):.0f} |"
        )
    ratio = medians["First screen"] / medians["Empty Textual app"]
    print(f"\nThe first screen takes {ratio:.2f} times as long as the empty app.")


def prepare(machine: Machine, work: Path, corpus: Path | None) -> Path:
    if (repo := machine.home / "shop").exists():
        return repo
    if corpus is None:
        maker, corpus = Path(__file__).with_name("make_corpus.py"), work / "corpus"
        sizes = "--mb", "150", "--seed", "8", "--repos", "1", "--sessions", "10000"
        subprocess.run([sys.executable, maker, corpus, *sizes], check=True, stdout=sys.stderr)
    machine.checkout("shop")
    machine.ask(repo, "init", "--yes", "--no-auto-sync", "--remote", work / "history.git")
    machine.ask(repo, "import", *sorted(corpus.resolve().glob("home/.*")))
    machine.ask(repo, "import", write_huge_session(machine, repo))
    machine.ask(repo, "push", "--yes")
    return repo


def write_huge_session(machine: Machine, repo: Path) -> Path:
    """Older than any other."""
    turns = [["user", "Read this: " + "word " * 200_000], ["assistant", "Writing."], ["user", ""]]
    path = machine.write_chat(repo, "huge", "2001-01-01T09:00", turns)
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    code = "".join(f"value_{number} = compute({number})\n" for number in range(50_000))
    written = {"file_path": str(repo / "big.py"), "content": code}
    rows[1]["message"]["content"] = [
        {"type": "tool_use", "id": "t", "name": "Write", "input": written}
    ]
    rows[2]["message"]["content"] = [{"type": "tool_result", "tool_use_id": "t", "content": "Done"}]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="a folder from make_corpus.py; it is only read")
    parser.add_argument("--keep", type=Path, help="a folder to keep the imported sessions in")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.keep or Path(scratch)).resolve()
        machine = Machine(work / "home")
        machine.env["BACKSTORY_EMBEDDING_MODEL"] = "off"
        repo = prepare(machine, work, options.corpus)
        print(f"{len(machine.ask(repo, 'sessions', '--limit', '0')['sessions']):,} sessions")
        for size in ((80, 24), (200, 50)):
            measure(machine, repo, size, options.runs)


if __name__ == "__main__":
    main()
