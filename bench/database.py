#!/usr/bin/env python3
"""Time imports from an OpenCode database that holds many copies of a sample session.

database.py [SESSIONS]        default 5000; one in ten is this repository's
"""

import re
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

from machine import Machine
from timing import timed

INSIDE_HOME = ".local/share/opencode/opencode.db"
SAMPLE = Path(__file__).parents[1] / "tests/samples/opencode/basic/home" / INSIDE_HOME
TABLES = ("session", "message", "part", "event_sequence")


def varied(value: object, number: int, folder: str) -> object:
    """The same value for another session: other ids, an hour earlier for each, in `folder`."""
    if isinstance(value, int) and value > 10**12:
        return value - number * 3_600_000
    if not isinstance(value, str):
        return value
    text = re.sub(r"\b(ses|msg|prt|call)_", rf"\1_{number}_", value.replace("/home/shop", folder))
    return re.sub(r"\b\d{13}\b", lambda time: str(varied(int(time[0]), number, folder)), text)


def add_sessions(path: Path, numbers: range, repo: Path) -> None:
    with closing(sqlite3.connect(f"{SAMPLE.resolve().as_uri()}?mode=ro", uri=True)) as sample:
        rows = {table: sample.execute(f"SELECT * FROM {table}").fetchall() for table in TABLES}
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA journal_mode = WAL")
        for number in numbers:
            folder = "/elsewhere" if number % 10 else str(repo)
            for table in TABLES:
                db.executemany(
                    f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[table][0]))})",
                    ([varied(value, number, folder) for value in row] for row in rows[table]),
                )


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        machine, bare = (Machine(Path(scratch, name)) for name in ("full", "bare"))
        repo, bare_repo = machine.checkout("shop"), bare.checkout("shop")
        machine.init_local(repo)
        bare.init_local(bare_repo)
        path = machine.home / INSIDE_HOME
        path.parent.mkdir(parents=True)
        shutil.copy(SAMPLE, path)
        add_sessions(path, range(count), repo)
        first = timed(machine, repo, "backstory", "import")
        print(f"First import: {first.seconds:.2f} s. {first.output.strip()}")
        times: dict[str, list[float]] = {"No transcripts": [], "Nothing new": [], "One new": []}
        for run in range(1, 8):
            times["No transcripts"].append(timed(bare, bare_repo, "backstory", "import").seconds)
            times["Nothing new"].append(timed(machine, repo, "backstory", "import").seconds)
            add_sessions(path, range(10 * (count + run), 10 * (count + run) + 1), repo)
            times["One new"].append(timed(machine, repo, "backstory", "import").seconds)
        for name, seconds in times.items():
            print(f"{name}: {median(seconds) * 1000:.0f} ms")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5000)
