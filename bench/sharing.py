#!/usr/bin/env python3
"""Time pushes and pulls with the `backstory` on PATH, through a bare repository on disk."""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from machine import Machine

ORIGIN = "https://github.com/acme/shop.git"


class Teammate(Machine):
    def __init__(self, folder: Path, name: str) -> None:
        super().__init__(folder / name, name)
        self.name, self.remote, self.written = name, folder / "history.git", 0
        self.repo = self.checkout("shop", ORIGIN)
        self.do("init", "--yes", "--no-auto-sync", "--remote", str(self.remote))

    def do(self, *arguments: str) -> None:
        self.run(self.repo, "backstory", *arguments)

    def work(self, sessions: int) -> None:
        for number in range(self.written, self.written + sessions):
            turns = [["user", f"Change part {number}"], ["assistant", f"Part {number} is done"]] * 5
            month = 1 + number % 12
            self.write_chat(self.repo, f"{self.name}-{number}", f"2026-{month:02}-01T09:00", turns)
        self.written += sessions
        self.do("import")

    def count(self) -> int:
        return len(self.ask(self.repo, "sessions", "--limit", "0")["sessions"])


def milliseconds(action: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    action(*arguments)
    return 1000 * (time.perf_counter() - began)


def simultaneous_pushes(folder: Path, people: int) -> str:
    team = [Teammate(folder, f"writer{number}") for number in range(people)]
    for person in team:
        person.work(1)
        person.do("kb", "add", f"A note from {person.name}")
    began = time.perf_counter()
    command = ["backstory", "push", "--yes"]
    pushes = [
        subprocess.Popen(command, cwd=p.repo, env=p.env, stdout=subprocess.DEVNULL) for p in team
    ]
    codes = [push.wait() for push in pushes]
    seconds = time.perf_counter() - began
    reader = Teammate(folder, "reader")
    notes = len(reader.ask(reader.repo, "kb", "list")["entities"])
    return (
        f"{people} simultaneous pushes: {codes.count(0)} landed in {seconds:.1f} s; "
        f"a new teammate got {reader.count()} sessions and {notes} notes."
    )


def pulls(folder: Path, sessions: int, runs: int) -> str:
    alice = Teammate(folder, "alice")
    alice.work(sessions)
    alice.do("push", "--yes")
    began = time.perf_counter()
    bob = Teammate(folder, "bob")
    joining = time.perf_counter() - began
    rows = []
    for _ in range(runs):
        alice.work(1)
        rows.append((
            milliseconds(alice.do, "push", "--yes"),
            milliseconds(bob.do, "pull"),
            milliseconds(bob.do, "pull"),
            milliseconds(bob.run, bob.repo / ".backstory", "git", "fetch"),
            milliseconds(bob.do, "pull", "--help"),
        ))  # fmt: skip
    if bob.count() != sessions + runs:
        raise SystemExit("Sessions went missing, so the times mean nothing.")
    cells = " | ".join(f"{median(column):.0f} ms" for column in zip(*rows, strict=True))
    return f"| {sessions:,} | {joining:.1f} s | {cells} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, nargs="+", default=[100, 10_000])
    parser.add_argument("--runs", type=int, default=9)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        print(simultaneous_pushes(folder / "twelve", 12), end="\n\n")
        print("| Sessions | Join | Push one | Pull one | Pull nothing | `git fetch` | Start-up |")
        print("|--:" * 7 + "|")
        for sessions in args.sessions:
            print(pulls(folder / str(sessions), sessions, args.runs), flush=True)


if __name__ == "__main__":
    main()
