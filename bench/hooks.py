#!/usr/bin/env python3
"""Time each hook as a whole process, as Claude Code or git runs it, against `python -c pass`."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from pathlib import Path
from statistics import median, quantiles

import make_corpus
from machine import Machine

BASELINE = "python -c pass"


def prepared(folder: Path, sessions: int, seed: int) -> tuple[Machine, Path]:
    if not (folder / "truth.json").exists():
        make_corpus.generate(folder, sessions * 0.015, seed, 1, sessions)
    machine, (repo,) = Machine(folder / "home"), (folder / "repos").iterdir()
    machine.run(repo, "backstory", "init", "--yes", "--local", "--auto-sync")
    machine.run(repo, "backstory", "index")
    return machine, repo


def prompts(machine: Machine, count: int, seed: int) -> list[tuple[Path, str]]:
    """Prompts from the history itself, which are the slow case: each finds something to tell."""
    paths = sorted(machine.home.glob(".claude/projects/*/*.jsonl"))
    found = []
    for path in random.Random(seed).choices(paths, k=count):
        rows = (json.loads(line) for line in path.read_text().splitlines())
        said = (row["message"]["content"] for row in rows if row.get("type") == "user")
        found.append((path, next(text for text in said if isinstance(text, str))))
    return found


def timed(machine: Machine, repo: Path, command: list[str], stdin: str) -> tuple[float, bool]:
    began = time.perf_counter()
    done = subprocess.run(
        command, cwd=repo, env=machine.env, input=stdin, capture_output=True, text=True, check=True
    )
    return 1000 * (time.perf_counter() - began), bool(done.stdout)


def measure(machine: Machine, repo: Path, runs: int, seed: int) -> None:
    hooks = json.loads((machine.home / ".claude/settings.json").read_text())["hooks"]
    commands = {
        event: ["sh", "-c", groups[-1]["hooks"][0]["command"]] for event, groups in hooks.items()
    }
    commands |= {name: [str(repo / ".git/hooks" / name)] for name in ("post-commit", "pre-push")}
    file = next(repo.rglob("*.py"))
    times: dict[str, list[float]] = defaultdict(list)
    told = 0
    # Those that start work come last, or they would be timed with the work of the others.
    for events in (
        ("UserPromptSubmit", "PostToolUse"),
        ("Stop", "post-commit", "pre-push"),
        ("SessionStart",),
    ):
        machine.settle(repo)
        for path, prompt in prompts(machine, runs, seed):
            session = path.stem if "Stop" in events else str(uuid.uuid4())
            facts = {"session_id": session, "cwd": str(repo), "transcript_path": str(path)}
            stdin = json.dumps(facts | {"prompt": prompt, "tool_input": {"file_path": str(file)}})
            for event in events:
                times[f"{event} {BASELINE}"].append(
                    timed(machine, repo, [sys.executable, "-c", "pass"], "")[0]
                )
                milliseconds, spoke = timed(machine, repo, commands[event], stdin)
                times[event].append(milliseconds)
                told += spoke and event == "UserPromptSubmit"
    for event in commands:
        if event in times:
            ours, bare = times[event], times[f"{event} {BASELINE}"]
            slow, bare_slow = (quantiles(each, n=20)[-1] for each in (ours, bare))
            worker = "warm" if machine.env["BACKSTORY_WORKER"] == "1" else "none"
            print(
                f"| {event} | {worker} | {median(ours):.0f} ms | {slow:.0f} ms | "
                f"{median(bare):.0f} ms | {bare_slow:.0f} ms | {slow / bare_slow:.1f}x |"
            )
    print(f"({told} of {runs} prompts were told something)", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="work here, and reuse it: embedding is slow")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        machine, repo = prepared((args.keep or Path(name)).resolve(), args.sessions, args.seed)
        print("| Hook | Worker | Median | 95th | Python, median | Python, 95th | Ratio at 95th |")
        print("|---|---" + "|--:" * 5 + "|")
        try:
            measure(machine, repo, args.runs, args.seed)
            machine.env["BACKSTORY_WORKER"] = "1"
            machine.run(repo, "backstory", "hook", "claude", "session-start", stdin="{}")
            measure(machine, repo, args.runs, args.seed + 1)
        finally:
            machine.run(repo, "backstory", "uninstall")


if __name__ == "__main__":
    main()
