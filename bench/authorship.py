#!/usr/bin/env python3
"""Score `backstory blame` on simulated histories: authorship.py [--seeds N] [--branches N]

Each is a seeded history whose authorship is known: agents and a person edit real code, a formatter
rewrites it, and git squashes, rebases, cherry-picks and renames.

The truth follows each line's words through ruff, and shares no code with the product's matching.
"""

import argparse
import ast
import difflib
import json
import random
import re
import subprocess
import sys
import sysconfig
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from machine import Machine

PERSON = "a person"
_HUNK_NUMBERS = "oldStart", "oldLines", "newStart", "newLines"
Row = tuple[str, frozenset[str]]
"""A line, and who wrote its words: a formatter can join the lines of two authors."""


def functions(rng: random.Random) -> Iterator[list[str]]:
    """The standard library's, each once, with all their natural resemblances."""
    paths = sorted(Path(sysconfig.get_paths()["stdlib"]).glob("*.py"))
    rng.shuffle(paths)
    for path in paths:
        source = path.read_text("utf-8")
        lines = source.split("\n")
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.FunctionDef) and 4 < node.end_lineno - node.lineno < 40:
                body = [row[node.col_offset :] for row in lines[node.lineno - 1 : node.end_lineno]]
                if parses(body):
                    yield body


def parses(lines: list[str]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile("\n".join(lines), "", "exec", dont_inherit=True)
    except SyntaxError:
        return False
    return True


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


class Transcript:
    """What Claude Code would have recorded."""

    def __init__(self, home: Path, repo: Path, session: str) -> None:
        self.session, self.repo, self.count = session, repo, 0
        self.path = home / ".claude/projects/simulated" / f"{session}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def say(self, now: datetime, role: str, content: Any, **more: Any) -> None:
        self.count += 1
        row = {"type": role, "sessionId": self.session, "uuid": f"{self.session}/{self.count}"}
        row |= {
            "cwd": str(self.repo),
            "timestamp": now.isoformat(),
            "message": {"content": content},
        }
        with self.path.open("a") as file:
            file.write(json.dumps(row | more) + "\n")

    def use(
        self, now: datetime, tool: str, args: Any, output: str = "", outcome: Any = None
    ) -> None:
        id_ = f"{self.session}/call/{self.count}"
        self.say(now, "assistant", [{"type": "tool_use", "id": id_, "name": tool, "input": args}])
        result = {"type": "tool_result", "tool_use_id": id_, "content": output}
        self.say(now, "user", [result], toolUseResult=outcome)

    def edit(self, now: datetime, path: str, before: list[str], after: list[str]) -> None:
        hunks: list[dict[str, Any]] = []
        for row in list(difflib.unified_diff(before, after, lineterm=""))[2:]:
            if row.startswith("@@"):
                hunks.append(dict.fromkeys(_HUNK_NUMBERS, 1) | {"lines": []})
            else:
                hunks[-1]["lines"].append(row)
        self.use(now, "Edit", {"file_path": f"{self.repo}/{path}"}, "", {"structuredPatch": hunks})


class Simulation:
    def __init__(self, home: Path, repo: Path, env: dict[str, str], seed: int) -> None:
        self.home, self.repo, self.env, self.rng = home, repo, env, random.Random(seed)
        self.code = functions(self.rng)
        self.files: dict[str, list[Row]] = {}
        self.now = datetime(2026, 3, 2, tzinfo=UTC)
        self.done: Counter[str] = Counter()

    def run(self, branches: int) -> None:
        self.create(None)
        self.create(None)
        self.commit()
        for number in range(branches):
            self.git("checkout", "-qb", "work")
            for _ in range(3):
                self.work()
                self.commit()
            self.land(("squash", "rebase", "cherry-pick", "merge")[number % 4])
        self.work()  # Left uncommitted.

    def work(self) -> None:
        rng = self.rng
        for _ in range(rng.randint(1, 2)):
            self.done["sessions"] += 1
            agent = Transcript(self.home, self.repo, f"session-{self.done['sessions']}")
            agent.say(self.tick(), "user", f"Task number {self.done['sessions']}")
            path = self.any_file()
            agent.use(self.tick(), "Read", {"file_path": path}, "\n".join(self.texts(path)))
            for _ in range(rng.randint(2, 5)):
                self.change()(agent)
        for _ in range(rng.randint(1, 4)):
            self.change()(None)
        for chance, act in ((0.25, self.move), (0.15, self.rename), (0.3, self.format)):
            if rng.random() < chance:
                act()
                self.done[act.__name__] += 1

    def change(self) -> Callable[[Transcript | None], None]:
        changes = self.create, self.insert, self.append, self.retype, self.add_common, self.remove
        return self.rng.choices(changes, (0.5, 4, 1, 6, 1, 1))[0]

    def create(self, agent: Transcript | None) -> None:
        path, lines = self.new_name(), [*next(self.code), "", "", *next(self.code)]
        self.save(path, signed(lines, agent))
        if agent:
            args = {"file_path": f"{self.repo}/{path}", "content": "\n".join(lines) + "\n"}
            agent.use(self.tick(), "Write", args, "File created")

    def append(self, agent: Transcript | None) -> None:
        path, lines = self.any_file(), ["", "", *next(self.code)]
        self.save(path, self.files[path] + signed(lines, agent))
        if agent:
            command = "\n".join([f"cat >> {path} <<'END_OF_CODE'", *lines, "END_OF_CODE"])
            agent.use(self.tick(), "Bash", {"command": command})

    def insert(self, agent: Transcript | None) -> None:
        path = self.any_file()
        at = self.any_function(path).start
        self.replace(path, slice(at, at), [*next(self.code), "", ""], agent)

    def remove(self, agent: Transcript | None) -> None:
        path = self.any_file()
        if (span := self.any_function(path)).start:
            self.replace(path, span, [], agent)

    def retype(self, agent: Transcript | None) -> None:
        """One word of one line."""
        path = self.any_file()
        at = self.rng.randrange(len(self.files[path]))
        text = self.texts(path)[at]
        if names := list(re.finditer(r"\w+", text)):
            name = self.rng.choice(names)
            new = self.rng.choice((name[0][:-1], f"{name[0]}_{self.rng.randrange(99)}"))
            self.replace(
                path, slice(at, at + 1), [text[: name.start()] + new + text[name.end() :]], agent
            )

    def add_common(self, agent: Transcript | None) -> None:
        """A line that anyone might have written, and that others do."""
        path = self.any_file()
        at = self.rng.randrange(len(self.files[path]))
        indent = re.match(" *", self.texts(path)[at])[0]
        line = self.rng.choice(("return None", "pass", "logger.debug('starting')", "count += 1"))
        self.replace(path, slice(at, at), [indent + line], agent)

    def replace(self, path: str, span: slice, lines: list[str], agent: Transcript | None) -> None:
        before, rows = self.texts(path), list(self.files[path])
        rows[span] = signed(lines, agent)
        if parses(after := [text for text, _ in rows]):
            self.save(path, rows)
            if agent:
                agent.edit(self.tick(), path, before, after)

    def move(self) -> None:
        source, target = self.any_file(), self.any_file()
        if (span := self.any_function(source)).start:
            rows = self.files[source]
            self.save(source, rows[: span.start] + rows[span.stop :])
            self.save(target, rows[span] + self.files[target])

    def rename(self) -> None:
        (self.repo / (old := self.any_file())).unlink()
        self.save(self.new_name(), self.files.pop(old))

    def format(self) -> None:
        quotes, width = self.rng.choice(("single", "double")), self.rng.choice((60, 79, 120))
        ruff = [sys.executable, "-m", "ruff", "format", "-q", "--isolated", "--no-cache"]
        options = [f"--line-length={width}", "--config", f"format.quote-style='{quotes}'"]
        subprocess.run([*ruff, *options, *self.files], cwd=self.repo, check=True)
        for path, rows in self.files.items():
            lines = (self.repo / path).read_text("utf-8").removesuffix("\n").split("\n")
            old = [(word, who) for text, who in rows for word in words(text)]
            new = [(word, at) for at, text in enumerate(lines) for word in words(text)]
            authors: list[frozenset[str]] = [frozenset()] * len(lines)
            matcher = difflib.SequenceMatcher(None, [w for w, _ in old], [w for w, _ in new])
            for start, new_start, size in matcher.get_matching_blocks():
                for step in range(size):
                    authors[new[new_start + step][1]] |= old[start + step][1]
            self.files[path] = list(zip(lines, authors, strict=True))

    def land(self, how: str) -> None:
        """Main has moved on meanwhile, so every way but a merge gives the work new commits."""
        self.git("checkout", "-q", "main")
        self.git("commit", "-q", "--allow-empty", "-m", "Meanwhile")
        if how == "squash":
            self.git("merge", "-q", "--squash", "work")
            self.commit()
        elif how == "cherry-pick":
            self.git("cherry-pick", "--allow-empty", "main..work")
        else:
            if how == "rebase":
                self.git("rebase", "-q", "main", "work")
                self.git("checkout", "-q", "main")
            self.git("merge", "-q", "--no-edit", "work")
        self.git("branch", "-qD", "work")
        self.done[how] += 1

    def score(self, blame: Callable[[str], list[dict[str, Any]]]) -> Counter[str]:
        """Counts lines that hold a word. Either author of a joined line is right."""
        tally: Counter[str] = Counter()
        for path, rows in self.files.items():
            for (text, authors), line in zip(rows, blame(path), strict=True):
                if authors and words(text):
                    tally["lines"] += 1
                    tally["credited"] += bool(line["session"])
                    tally["right"] += line["session"] in authors
                    tally["by agents"] += PERSON not in authors
                    tally["found"] += PERSON not in authors and line["session"] in authors
        return tally

    def commit(self) -> None:
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Work")

    def git(self, *arguments: str) -> None:
        now = self.tick().isoformat()
        env = self.env | {"GIT_AUTHOR_DATE": now, "GIT_COMMITTER_DATE": now}
        subprocess.run(["git", *arguments], cwd=self.repo, env=env, check=True, capture_output=True)

    def tick(self) -> datetime:
        self.now += timedelta(seconds=self.rng.randint(5, 120))
        return self.now

    def save(self, path: str, rows: list[Row]) -> None:
        self.files[path] = rows
        (self.repo / path).write_text("\n".join(self.texts(path)) + "\n", "utf-8")

    def texts(self, path: str) -> list[str]:
        return [text for text, _ in self.files[path]]

    def new_name(self) -> str:
        self.done["names"] += 1
        return f"module_{self.done['names']}.py"

    def any_file(self) -> str:
        return self.rng.choice(sorted(self.files))

    def any_function(self, path: str) -> slice:
        """With the blank lines after it."""
        texts = self.texts(path)
        starts = [node.lineno - 1 for node in ast.parse("\n".join(texts)).body]
        at = self.rng.randrange(len(starts))
        return slice(starts[at], [*starts, len(texts)][at + 1])


def signed(lines: list[str], agent: Transcript | None) -> list[Row]:
    return [(line, frozenset([agent.session if agent else PERSON])) for line in lines]


def percentages(tally: Counter[str]) -> dict[str, float]:
    return {
        "lines": tally["lines"],
        "precision": round(100 * tally["right"] / tally["credited"], 2),
        "recall": round(100 * tally["found"] / tally["by agents"], 2),
    }


def scored(seed: int, branches: int) -> tuple[Counter[str], Counter[str]]:
    with tempfile.TemporaryDirectory() as home:
        machine = Machine(Path(home))
        repo = machine.checkout("shop")
        simulation = Simulation(machine.home, repo, machine.env, seed)
        simulation.run(branches)
        machine.init_local(repo)
        machine.run(repo, "backstory", "import")
        return simulation.score(lambda p: machine.ask(repo, "blame", p)["lines"]), simulation.done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=101)
    parser.add_argument("--branches", type=int, default=12)
    chosen = parser.parse_args()
    total, happened = Counter[str](), Counter[str]()
    for seed in range(chosen.first_seed, chosen.first_seed + chosen.seeds):
        tally, done = scored(seed, chosen.branches)
        print(f"seed {seed}: {percentages(tally)}", flush=True)
        total, happened = total + tally, happened + done
    print(json.dumps(percentages(total) | {"after": happened}))


if __name__ == "__main__":
    main()
