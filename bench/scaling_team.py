"""For `scaling.py`: a shared project of a given size, and a stopwatch."""

from __future__ import annotations

import os
import random
import re
import resource
import sys
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import make_corpus
from machine import Json, Machine

_TURN_BYTES = 16_000


class Stopwatch:
    def __init__(self, only: re.Pattern[str], runs: int, on_cpu: bool) -> None:
        self.only, self.runs, self.on_cpu = only, runs, on_cpu
        self.interface = ""
        self.figures: dict[str, float] = {}

    def wants(self, name: str) -> bool:
        return bool(self.only.search(f"{self.interface}: {name}"))

    def time(
        self,
        name: str,
        action: Callable[[], object],
        before: Callable[[], object] = lambda: None,
        server: int = 0,
        once: bool = False,
    ) -> None:
        """An action that returns a float has timed itself. A `server` process's CPU counts too."""
        if not self.wants(name):
            return
        taken = []
        for _ in range(1 if once else self.runs):
            before()
            used, began = _cpu(server), time.perf_counter()
            result = action()
            wall = result if isinstance(result, float) else time.perf_counter() - began
            taken.append(_cpu(server) - used if self.on_cpu else wall)
        self.figures[f"{self.interface}: {name}"] = median(taken)


def _cpu(server: int) -> float:
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    if server:
        ticks = Path(f"/proc/{server}/stat").read_text().rpartition(")")[2].split()[13:15]
        # This is how Linux numbers a process's CPU clock.
        seconds += time.clock_gettime(~server << 3 | 2)
        seconds += sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return seconds


class Person(Machine):
    def __init__(self, home: Path, name: str, repo: Path) -> None:
        super().__init__(home, name)
        self.repo = repo
        self.env["BACKSTORY_EMBEDDING_MODEL"] = "off"

    def do(self, *arguments: str | Path, stdin: str = "") -> str:
        return self.run(self.repo, "backstory", *arguments, stdin=stdin).stdout

    def report(self, *arguments: str) -> Json:
        return self.ask(self.repo, *arguments)

    def talk(self, prompt: str = "Tidy the parser") -> Path:
        """Leaves a new session's transcript."""
        turn = [["user", prompt], ["assistant", "I changed it, and the tests pass."]]
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M}"
        return self.write_chat(self.repo, str(uuid.uuid4()), now, turn)

    def work(self, prompt: str = "Tidy the parser") -> str:
        """Captures a new session."""
        path = self.talk(prompt)
        self.do("import")
        return path.stem

    def note(self) -> str:
        return self.report("kb", "add", fact())["id"]


def fact() -> str:
    """One that is not known yet, and that the rules draw from a prompt."""
    first, second = (f"load_{uuid.uuid4().hex[:8]}" for _ in range(2))
    return f"Never use `{first}` in `{second}`, because it deadlocks the cache."


class Team:
    """Alice has done all the work, and pushed it. Bob has joined."""

    def __init__(self, folder: Path, sessions: int, seed: int) -> None:
        self.folder, self.remote = folder, folder / "history.git"
        if is_new := not folder.exists():
            make_corpus.generate(folder, sessions * 0.015, seed, 1, sessions, sessions // 10)
        (repo,) = (folder / "repos").iterdir()
        self.alice = alice = Person(folder / "home", "alice", repo)
        self.bob = bob = Person(folder / "bob", "bob", folder / "bob/atlas")
        if is_new:
            self._write_long_session(sessions // 5, seed)
            alice.do("init", "--yes", "--remote", self.remote)
            alice.do("kb", "extract")
            maker = Path(__file__).resolve().with_name("make_knowledge.py")
            alice.run(repo, sys.executable, maker, str(2 * sessions), str(seed))
            alice.do("push", "--yes")
            self._commit_edits()
            bob.run(folder, "git", "clone", "-q", repo, bob.repo)
            bob.do("init", "--yes", "--no-auto-sync", "--remote", self.remote)
        generated = alice.report("sessions", "--until", "2026-07-01", "--limit", "60")["sessions"]
        usual = [session for session in generated if session["id"] != "long"]
        session = sorted(usual, key=lambda session: (session["tool_calls"], session["id"]))[-20]
        edited = [path for each in usual for path in each["files"] if (repo / path).exists()]
        entity = alice.report("kb", "list", "--kind", "gotcha", "--limit", "1")["entities"][0]
        self.names = {
            "SESSION": session["id"],
            "FILE": max(edited, key=edited.count),
            "QUESTION": session["title"],
            "ID": entity["id"],
            "DAY": session["started"][:10],
        }

    def filled(self, text: str) -> str:
        return re.sub("|".join(self.names), lambda name: self.names[name[0]], text)

    def _commit_edits(self) -> None:
        """Some of the long session's, so that there is a commit to review."""
        for change in self.alice.report("diff", "long")["changes"][:5]:
            lines = change["edit"].get("text", "").splitlines()
            (path := self.alice.repo / change["edit"]["path"]).parent.mkdir(exist_ok=True)
            with path.open("a") as file:
                file.writelines(f"{line[1:]}\n" for line in lines if line.startswith("+"))
        self.alice.run(self.alice.repo, "git", "add", ".")
        self.alice.run(self.alice.repo, "git", "commit", "-qm", "Add some code")

    def _write_long_session(self, turns: int, seed: int) -> None:
        text, repo = make_corpus.Text(random.Random(seed)), self.alice.repo
        code = [(str(p.relative_to(repo)), p.read_text().splitlines()) for p in repo.rglob("*.py")]
        session = make_corpus.ClaudeSession(
            make_corpus.Repo(repo.name, repo, sorted(code)),
            text,
            make_corpus.Truth(),
            datetime(2020, 1, 6, tzinfo=UTC),
        )
        text.rng.seed(f"long {seed}")  # Or its ids would be those of other sessions.
        session.id, session.steps = "long", lambda: range(text.rng.randrange(4))
        session.write(self.alice.home, turns * _TURN_BYTES)
