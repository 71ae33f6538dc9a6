#!/usr/bin/env python3
"""Time pushes and pulls with the `backstory` on PATH, through a hub on loopback."""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path
from statistics import median

from hub_process import HubProcess
from machine import Machine
from postgres import Postgres
from sharing import Teammate


class Member(Teammate):
    def __init__(self, folder: Path, name: str, hub: HubProcess) -> None:
        Machine.__init__(self, folder / name, name)
        project = f"acme/shop{folder.name}"
        self.name, self.written = name, 0
        self.repo = self.checkout("shop", f"https://github.com/{project}.git")
        self.flags = "--mubit-endpoint", hub.url, "--mubit-api-key", hub.token(name, project)

    def timed(self, *arguments: str) -> tuple[float, float]:
        """Wall time, and the client's CPU time."""
        began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        self.do(*arguments)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter() - began, sum(after[:2]) - sum(before[:2])

    def join(self) -> tuple[float, float]:
        return self.timed("init", "--yes", "--no-auto-sync", *self.flags)


def row(folder: Path, hub: HubProcess, sessions: int, runs: int) -> str:
    alice, bob = Member(folder, "alice", hub), Member(folder, "bob", hub)
    alice.join()
    alice.work(sessions)
    once = alice.timed("push", "--yes"), bob.join()
    alice.do("pull")
    rows = []
    for _ in range(runs):
        alice.work(1)
        commands = (alice, "push", "--yes"), (bob, "pull"), (bob, "pull"), (bob, "pull", "--help")
        rows.append([person.timed(*arguments) for person, *arguments in commands])
    if bob.count() != sessions + runs:
        raise SystemExit("Sessions went missing, so the times mean nothing.")
    cells = [f"{wall:.1f} s ({cpu:.1f})" for wall, cpu in once]
    for column in zip(*rows, strict=True):
        wall, cpu = (1000 * median(times) for times in zip(*column, strict=True))
        cells.append(f"{wall:.0f} ms ({cpu:.0f})")
    return f"| {sessions:,} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, nargs="+", default=[100, 10_000])
    parser.add_argument("--runs", type=int, default=9)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Postgres(Path(name, "postgres")) as postgres:
        env = {"PATH": os.environ["PATH"], "HOME": name, "BACKSTORY_EMBEDDING_MODEL": "off"}
        with HubProcess(postgres.new_database(), env, "--rate", "0") as hub:
            print("The client's CPU time is in brackets.\n")
            print("| Sessions | Push all | Join | Push one | Pull one | Pull nothing | Start-up |")
            print("|--:" * 7 + "|")
            for sessions in args.sessions:
                folder = Path(name).resolve() / str(sessions)
                print(row(folder, hub, sessions, args.runs), flush=True)


if __name__ == "__main__":
    main()
