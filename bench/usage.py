#!/usr/bin/env python3
"""Check `backstory usage` against a generated corpus's truth and against ccusage, and time both.

The two take turns, in a scratch HOME with a cleaned environment, and can reach only loopback.
Exits 1 if any total differs.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import make_corpus
from machine import Machine
from timing import leave_network, timed
from truth import repositories, usage_differences

# Backstory's names, and ccusage's.
FIGURES = {
    "input": "inputTokens",
    "output": "outputTokens",
    "cache_read": "cacheReadTokens",
    "cache_write": "cacheCreationTokens",
    "cost_usd": "totalCost",
}
ZONES = ("UTC", "America/Los_Angeles", "Asia/Kathmandu")
NO_WORKER = "The first `usage` ever, with no worker"
NEW_ZONE = "The first in a new time zone"
AFTER_WORKER = "The first, once the worker has run"


def peer_differences(machine: Machine, ccusage: str) -> Iterator[str]:
    """Every day's tokens and cost, in each time zone."""
    for zone in ZONES:
        command = ccusage, "daily", "--offline", "--json", "--timezone", zone
        days = json.loads(machine.run(machine.home, *command).stdout)["daily"]
        theirs = {day["period"]: day for day in days}
        machine.env["TZ"] = zone
        ours = {row["day"]: row for row in machine.ask(machine.home, "usage")["rows"]}
        for day in sorted(ours.keys() | theirs.keys()):
            for name, their_name in FIGURES.items():
                got, wanted = ours.get(day, {}).get(name), theirs.get(day, {}).get(their_name)
                if got is None or wanted is None or abs(got - wanted) > 1e-6:
                    yield f"{day} in {zone}: {name} is {got}, and {wanted} in ccusage"
    machine.env["TZ"] = ZONES[0]


def first_reports(machine: Machine) -> dict[str, list[float]]:
    """A change of time zone voids every kept sum, as a first import leaves none."""

    def report(zone: str) -> list[float]:
        machine.env["TZ"] = zone
        return [timed(machine, machine.home, "backstory", "usage", "--json").seconds]

    seconds = {NO_WORKER: report(ZONES[0]), NEW_ZONE: report(ZONES[1])}
    machine.env["TZ"] = ZONES[0]
    machine.run(machine.home, sys.executable, "-m", "backstory.chores", "worker.changed")
    return seconds | {AFTER_WORKER: report(ZONES[0])}


def measure(machine: Machine, repo: Path, ccusage: str, runs: int) -> dict[str, list[float]]:
    seconds = defaultdict(list)

    def time(name: str, *command: str) -> None:
        seconds[name].append(timed(machine, machine.home, *command).seconds)

    for run in range(runs):
        time("ccusage daily", ccusage, "daily", "--offline", "--json")
        time("`usage`", "backstory", "usage", "--json")
        time("ccusage table", ccusage, "daily", "--offline")
        time("`usage`, as a table", "backstory", "usage")
        time("ccusage session", ccusage, "session", "--offline", "--json")
        time("`usage --by session`", "backstory", "usage", "--by", "session", "--json")
        turn = [["user", "One more thing"], ["assistant", "Done."]]
        machine.write_chat(repo, f"new-{run}", f"{datetime.now(UTC):%Y-%m-%dT%H:%M}", turn)
        machine.run(repo, "backstory", "import")
        time("`usage`, after a new turn", "backstory", "usage", "--json")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ccusage", required=True, metavar="PATH", type=os.path.abspath)
    parser.add_argument("--mb", type=float, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=9)
    args = parser.parse_args()
    leave_network()
    with tempfile.TemporaryDirectory(prefix="backstory-bench-") as folder:
        corpus = Path(folder).resolve()
        make_corpus.generate(corpus, args.mb, args.seed, 5)
        machine, repos = Machine(corpus / "home"), repositories(corpus)
        machine.env |= {"TZ": ZONES[0], "BACKSTORY_EMBEDDING_MODEL": "off"}
        for repo in repos:
            machine.init_local(repo)
        machine.run(repos[0], "backstory", "import", "--all")
        first = first_reports(machine)
        truth = json.loads((corpus / "truth.json").read_text())
        differences = [d for repo in repos for d in usage_differences(machine, repo, truth)]
        differences += peer_differences(machine, args.ccusage)
        seconds = measure(machine, repos[0], args.ccusage, args.runs)
        version = machine.run(machine.home, args.ccusage, "--version").stdout.strip()
    print(f"| {args.mb:g} MB | Backstory | {version} | Ratio |\n|---|--:|--:|--:|")
    seconds |= first
    for name, peer in {
        "`usage`": "daily",
        "`usage`, as a table": "table",
        "`usage`, after a new turn": "daily",
        "`usage --by session`": "session",
        **dict.fromkeys(first, "daily"),
    }.items():
        ours, theirs = median(seconds[name]), median(seconds[f"ccusage {peer}"])
        print(f"| {name} | {ours * 1000:.0f} ms | {theirs * 1000:.0f} ms | {theirs / ours:.1f} |")
    print("\n".join(["", *differences, f"Differences: {len(differences)}."]))
    sys.exit(1 if differences else 0)


if __name__ == "__main__":
    main()
