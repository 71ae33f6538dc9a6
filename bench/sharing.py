#!/usr/bin/env python3
"""Have twelve people push at once, to a bare repository on disk."""

import subprocess
import tempfile
import time
from pathlib import Path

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


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        print(simultaneous_pushes(Path(name).resolve(), 12))


if __name__ == "__main__":
    main()
