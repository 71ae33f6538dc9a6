#!/usr/bin/env python3
"""Measure the `backstory` on PATH beside agentsview, on the same generated transcripts.

The two take turns, and every figure is a median of wall time with the files in the page cache.
Both run in a scratch HOME with a cleaned environment, and can reach only loopback.
"""

import argparse
import json
import os
import platform
import random
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from pathlib import Path
from statistics import median

import make_corpus
import peer
from machine import Json, Machine
from timing import Timed, leave_network, timed
from truth import repositories, state_paths

QUICK_REPEATS = 3  # Short commands are noisy and cheap, so they run this many times as often.
QUERIES_PER_KIND = 3
COMMON_WORDS = ["return value", "the file", "for example"]
QUESTION = re.compile(r'"((?:Explain why|Check whether)(?: [A-Za-z]+){8})')


class Backstory:
    name = "backstory"

    def __init__(self, corpus: Path) -> None:
        self.corpus, self.repos = corpus, repositories(corpus)
        self.machine = Machine(corpus / "home")
        self.machine.env["BACKSTORY_EMBEDDING_MODEL"] = os.environ["BACKSTORY_EMBEDDING_MODEL"]

    def state(self) -> list[Path]:
        return state_paths(self.corpus)

    def set_up(self) -> None:
        for repo in self.repos:
            self.machine.init_local(repo)

    def import_all(self, changed: int) -> Timed:
        return timed(self.machine, self.repos[0], "backstory", "import", "--all")

    def search(self, repo: Path, query: str, *flags: str) -> tuple[Timed, list[Json]]:
        command = ("backstory", "search", query, *flags, "--limit", "10", "--json")
        run = timed(self.machine, repo, *command)
        return run, json.loads(run.output)["hits"]

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keep a worker that does not embed, since embedding every repository takes long."""
        model = self.machine.env["BACKSTORY_EMBEDDING_MODEL"]
        self.machine.env["BACKSTORY_EMBEDDING_MODEL"] = "off"
        with self.machine.worker(self.repos[0]):
            self.machine.settle(self.repos[0])
            yield
        self.machine.env["BACKSTORY_EMBEDDING_MODEL"] = model

    @contextmanager
    def warm(self, repo: Path) -> Iterator[None]:
        """Embed all of `repo`, then keep a worker running that has nothing else to embed."""
        for other in self.repos:
            if other != repo:
                self.machine.run(other, "backstory", "purge", "--yes")
        self.machine.run(repo, "backstory", "index")
        with self.machine.worker(repo) as status:
            if status["search"] != "hybrid":
                raise SystemExit(f"The worker is not ready: {status}")
            yield

    def count_sessions(self) -> int:
        listings = (self.machine.ask(repo, "sessions", "--limit", "0") for repo in self.repos)
        return len({row["id"] for listing in listings for row in listing["sessions"]})


Tool = Backstory | peer.Agentsview


@dataclass
class Row:
    measure: str
    unit: str  # "s" or "bytes"
    samples: dict[str, list[float]] = field(default_factory=dict)

    def add(self, tool: Tool, value: float) -> None:
        self.samples.setdefault(tool.name, []).append(value)

    def summary(self) -> Json:
        ours = median(self.samples["backstory"])
        theirs = median(self.samples["agentsview"]) if "agentsview" in self.samples else None
        ratio = theirs and theirs / ours
        return {**vars(self), "backstory": ours, "agentsview": theirs, "ratio": ratio}


class Contest:
    """Both tools on one corpus. Each measure starts from the state that the last one left."""

    def __init__(self, corpus: Path, agentsview: Path, runs: int, hybrid: bool) -> None:
        self.hybrid = hybrid
        self.home, self.runs = corpus / "home", runs
        self.ours, self.peer = Backstory(corpus), peer.Agentsview(self.home, agentsview)
        self.truth = json.loads((corpus / "truth.json").read_text())
        sizes = {
            name: sum(total["bytes"] for total in agents.values())
            for name, agents in self.truth["repos"].items()
        }
        self.repo = corpus / "repos" / max(sizes, key=sizes.__getitem__)
        self.sessions = [row for row in self.truth["sessions"] if row["repo"] == self.repo.name]

    def measure(self) -> Iterator[Row]:
        yield from self.cold_import()
        yield from self.small_imports("neither running")
        with self.peer.serving():
            with self.ours.running():
                yield from self.small_imports("both running")
            yield from self.searches("Keyword search, no worker", ours=["--keyword"], theirs=[])
            if self.hybrid:
                with self.ours.warm(self.repo):
                    yield from self.searches("Hybrid search, worker warm", [], [])
                    yield from self.knowledge()
                    with self.peer.unwrapped():
                        tuned = ["--project", self.repo.name, "--fts"]
                        yield from self.searches(
                            "Keyword, worker warm, peer tuned", ["--keyword"], tuned
                        )
            with self.peer.unwrapped():
                scope = ["--project", self.repo.name]
                yield from self.searches(
                    "Keyword, no worker, peer tuned", ["--keyword"], [*scope, "--fts"]
                )

    def in_turn(self, run: int) -> list[Tool]:
        """Swap who goes first on every run."""
        return [self.peer, self.ours] if run % 2 else [self.ours, self.peer]

    def cold_import(self) -> list[Row]:
        set_up, seconds = Row("`init` in every repository", "s"), Row("Cold import", "s")
        memory, disk = Row("Peak memory, largest process", "bytes"), Row("Disk used", "bytes")
        expected = len(self.truth["sessions"])
        for run in range(self.runs):
            for tool in self.in_turn(run):
                wipe(tool.state())
                began = time.perf_counter()
                tool.set_up()
                if tool is self.ours:
                    set_up.add(tool, time.perf_counter() - began)
                done = tool.import_all(changed=expected)
                seconds.add(tool, done.seconds)
                memory.add(tool, done.peak_bytes)
                sizes = tool.machine.run(self.home, "du", "-sB1", *tool.state()).stdout
                disk.add(tool, sum(int(line.split()[0]) for line in sizes.splitlines()))
        if (found := self.ours.count_sessions()) != expected:
            raise SystemExit(f"backstory imported {found} sessions of {expected}")
        return [set_up, seconds, memory, disk]

    def small_imports(self, label: str) -> Iterator[Row]:
        row = Row(f"Import, nothing new, {label}", "s")
        for run in range(self.runs * QUICK_REPEATS):
            for tool in self.in_turn(run):
                row.add(tool, self.import_when_idle(tool, changed=0))
        yield row
        yield self.new_turn(f"Import, one new turn, {label}")

    def import_when_idle(self, tool: Tool, changed: int) -> float:
        """What our worker does after an import must not slow the next, or the peer's."""
        seconds = tool.import_all(changed).seconds
        self.ours.machine.settle(self.repo)
        return seconds

    def new_turn(self, label: str) -> Row:
        """Go on with the longest Claude Code session; both tools import each added turn."""
        row = Row(label, "s")
        candidates = [session for session in self.sessions if session["agent"] == "claude"]
        if not candidates:
            raise SystemExit("The corpus has no Claude Code session to add to. Raise --mb.")
        path = self.home / max(candidates, key=lambda session: session["bytes"])["path"]
        text = make_corpus.Text(random.Random(f"{label} {self.truth['seed']}"))
        for run in range(self.runs * QUICK_REPEATS):
            word = f"zqturn{path.stat().st_size}x"
            append_turn(path, text, f"Now {word} {text.prose(2)}")
            for tool in self.in_turn(run):
                row.add(tool, self.import_when_idle(tool, changed=1))
            self.find(self.ours, word, ["--keyword"])
        return row

    def searches(self, label: str, ours: list[str], theirs: list[str]) -> Iterator[Row]:
        """Compare two search modes, given as each tool's flags: a row for each kind of query."""
        for kind, queries in self.queries().items():
            row = Row(f"{label}, {kind}", "s")
            for query in queries:
                for run in range(self.runs + 1):
                    for tool in self.in_turn(run):
                        seconds = self.find(tool, query, ours if tool is self.ours else theirs)
                        if run:  # The first only warms caches.
                            row.add(tool, seconds)
            if queries:
                yield row

    def knowledge(self) -> Iterator[Row]:
        """Commands that the peer has no match for."""
        questions = self.queries()["question"] or COMMON_WORDS
        last_day = self.ours.machine.ask(self.repo, "sessions")["sessions"][0]["ended"][:10]
        for label, commands in {
            "`recall`, worker warm": [("recall", question) for question in questions],
            "`ask`, worker warm, no language model": [("ask", question) for question in questions],
            "`brief`": [("brief",)],
            "`digest` of a day": [("digest", "--since", last_day)],
        }.items():
            row = Row(label, "s")
            for command in commands * self.runs:
                row.add(
                    self.ours, timed(self.ours.machine, self.repo, "backstory", *command).seconds
                )
            yield row

    def find(self, tool: Tool, query: str, flags: Sequence[str]) -> float:
        run, hits = tool.search(self.repo, query, *flags)
        if not hits:
            raise SystemExit(f"{tool.name} found nothing for {query!r}, so its time means nothing")
        return run.seconds

    def queries(self) -> dict[str, list[str]]:
        rare = (
            needle["word"]
            for needle in self.truth["needles"]
            if needle["repo"] == self.repo.name and needle["kind"] == "prompt"
        )
        # agentsview's default mode matches a substring, so a question must be one that was asked.
        transcripts = ((self.home / row["path"]).read_text("utf-8") for row in self.sessions)
        questions = (match[1] for match in map(QUESTION.search, transcripts) if match)
        return {
            "rare word": list(islice(rare, QUERIES_PER_KIND)),
            "common words": COMMON_WORDS,
            "question": list(islice(questions, QUERIES_PER_KIND)),
        }


def wipe(paths: list[Path]) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def append_turn(transcript: Path, text: make_corpus.Text, prompt: str) -> None:
    last = json.loads(transcript.read_bytes().splitlines()[-1])
    cwd, start = Path(last["cwd"]), datetime.fromisoformat(last["timestamp"])
    repo = make_corpus.Repo(cwd.name, cwd, text.modules[: make_corpus.FILES_PER_REPO])
    session = make_corpus.ClaudeSession(repo, text, make_corpus.Truth(), start)
    session.id, session.parent = last["sessionId"], last["uuid"]
    session.turn(prompt)
    with transcript.open("ab") as file:
        file.writelines(session.lines)


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{memory / 2**30:.0f} GiB, Linux {platform.release()}, Python {platform.python_version()}"
    )


def show(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    if unit == "bytes":
        return f"{value / make_corpus.MB:.0f} MB"
    return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.0f} ms"


def markdown(report: Json) -> str:
    lines = [
        f"| Corpus | Measure | Backstory | agentsview {peer.VERSION} | agentsview / Backstory |",
        "|---|---|--:|--:|--:|",
    ]
    for row in report["rows"]:
        figures = [show(row[tool], row["unit"]) for tool in ("backstory", "agentsview")]
        ratio = f"{row['ratio']:.2f}" if row["ratio"] else ""
        lines.append(f"| {row['mb']:g} MB | {row['measure']} | {' | '.join(figures)} | {ratio} |")
    notes = (
        f"{report['hardware']}. Seed: {report['seed']}; repositories: {report['repos']}. "
        f"Medians of {report['runs']} cold imports and {report['runs'] * QUICK_REPEATS} of each "
        "other command. A ratio above 1 favours Backstory. Each tool runs as pip installs it, with "
        "its defaults: Backstory searches the largest repository, and agentsview all of them, with "
        "its server running. 'Peer tuned' is its Go binary without PyPI's wrapper, in its `--fts` "
        "mode, on that one repository."
    )
    return "\n".join([*lines, "", notes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mb", type=float, nargs="+", default=[50, 500], help="corpus sizes")
    parser.add_argument("--seed", type=int, default=1, help="the corpus's random seed")
    parser.add_argument("--repos", type=int, default=5, help="repositories in the corpus")
    parser.add_argument("--runs", type=int, default=3, help="cold imports for each tool and size")
    parser.add_argument("--agentsview", default="agentsview", metavar="PATH")
    parser.add_argument(
        "--model", metavar="FOLDER", help="an embedding model, to time hybrid search"
    )
    parser.add_argument("--json", action="store_true", help="print every sample, as JSON")
    args = parser.parse_args()
    if min(*args.mb, args.repos, args.runs) <= 0:
        parser.error("--mb, --repos and --runs must be positive")
    agentsview = peer.find(args.agentsview)
    leave_network()
    os.environ["BACKSTORY_EMBEDDING_MODEL"] = os.path.abspath(args.model) if args.model else "off"

    rows = []
    for megabytes in args.mb:
        with tempfile.TemporaryDirectory(prefix="backstory-bench-") as folder:
            corpus = Path(folder).resolve()
            make_corpus.generate(corpus, megabytes, args.seed, args.repos)
            for row in Contest(corpus, agentsview, args.runs, bool(args.model)).measure():
                print(f"{megabytes:g} MB: measured {row.measure}", file=sys.stderr)
                rows.append({"mb": megabytes, **row.summary()})
    settings = {name: getattr(args, name) for name in ("seed", "repos", "runs")}
    report = {"hardware": hardware(), "agentsview": peer.VERSION, **settings, "rows": rows}
    print(json.dumps(report) if args.json else markdown(report))


if __name__ == "__main__":
    main()
