#!/usr/bin/env python3
"""Time every feature through every interface as history grows, and list the worst growth first.

Each size is one project that two people share through git, with ten sessions a day and two
entities a session. One session, called "long", grows in step with them. There is no
worker and no embedding: `hooks.py` and `speed.py` time those, and `mubit_sync.py` a hub.
"""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
from pathlib import Path

import scaling_commands
import scaling_servers
from scaling_team import Stopwatch, Team

INTERFACES = {
    "command": scaling_commands.reading,
    "mcp": scaling_servers.mcp,
    "http": scaling_servers.http,
    "tui": scaling_servers.terminal,
    "hook": scaling_commands.hooks,
    "change": scaling_commands.changing,
    "share": scaling_commands.sharing,
    "repair": scaling_commands.repairing,
}


def print_table(watches: dict[int, Stopwatch]) -> None:
    smallest, largest = watches[min(watches)].figures, watches[max(watches)].figures
    growth = {name: largest[name] / max(smallest[name], 0.001) for name in largest}
    print(f"| Milliseconds | {' | '.join(f'{size:,}' for size in watches)} | Growth |")
    print("|---" + "|--:" * (len(watches) + 1) + "|")
    for name in sorted(growth, key=lambda name: (name.endswith("*"), -growth[name])):
        cells = (f"{1000 * watch.figures[name]:,.0f}" for watch in watches.values())
        print(f"| {name} | {' | '.join(cells)} | {growth[name]:.1f} |")
    print("\n\\* Shows, checks or rewrites all of the history, the knowledge or the long session.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, nargs="+", default=[100, 1000, 10_000])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of these")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    parser.add_argument("--only", type=re.compile, default="", metavar="PATTERN", help="of rows")
    parser.add_argument("--keep", type=Path, help="build the projects here, and use them again")
    options = parser.parse_args()
    watches = {}
    with tempfile.TemporaryDirectory() as scratch:
        for size in sorted(options.sessions):
            folder = (options.keep or Path(scratch)).resolve() / f"{options.seed}-{size}"
            team = Team(folder, size, options.seed)
            watch = watches[size] = Stopwatch(options.only, options.runs, options.cpu)
            for watch.interface, measure in INTERFACES.items():
                print(f"{size:,} sessions: {watch.interface}", file=sys.stderr)
                measure(team, watch)
    print_table(watches)


if __name__ == "__main__":
    main()
