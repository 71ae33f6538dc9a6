#!/usr/bin/env python3
"""Time `backstory blame` beside `git blame`, in a project of 10,000 sessions.

The file has 2,000 lines, a fifth of them by a person. It is timed as its history grows, each commit
being one more session's work. Start-up is `backstory --version`. Each size is timed with no
worker and then with one, which is the default. The worker keeps no answers.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import make_corpus
from authorship import Simulation, Transcript
from machine import Machine
from timing import timed

LINES = 2000


def grow(simulation: Simulation, commits: int) -> None:
    [path], rng = simulation.files, simulation.rng
    for _ in range(commits):
        simulation.done["sessions"] += 1
        agent = Transcript(simulation.home, simulation.repo, f"work-{simulation.done['sessions']}")
        agent.say(simulation.tick(), "user", f"Task number {simulation.done['sessions']}")
        while len(simulation.files[path]) < LINES:
            simulation.insert(agent if rng.random() < 0.8 else None)
        simulation.remove(agent)
        simulation.insert(agent)
        simulation.retype(agent)
        simulation.commit()


def compare(machine: Machine, repo: Path, path: str, runs: int) -> str:
    commands = {
        "git blame": ("git", "blame", path),
        "start-up": ("backstory", "--version"),
        "one line": ("backstory", "blame", "one-line.txt", "--json"),
        "blame": ("backstory", "blame", path, "--json"),
        "blame as text": ("backstory", "blame", path),
        "why": ("backstory", "why", f"{path}:{LINES // 2}"),
    }
    rounds = [[timed(machine, repo, *c).seconds for c in commands.values()] for _ in range(runs)]
    ms = {name: 1000 * median(each[at] for each in rounds) for at, name in enumerate(commands)}
    ms["twice git blame plus start-up"] = 2 * ms["git blame"] + ms["start-up"]
    return ", ".join(f"{name} {value:.0f} ms" for name, value in ms.items())


def measure(folder: Path, sessions: int, runs: int) -> None:
    make_corpus.generate(folder, sessions * 0.015, 1, 1, sessions)
    machine, [repo] = Machine(folder / "home"), (folder / "repos").iterdir()
    machine.env["BACKSTORY_EMBEDDING_MODEL"] = "off"
    machine.init_local(repo)
    (repo / "one-line.txt").write_text("one line\n")
    simulation = Simulation(machine.home, repo, machine.env, 1)
    simulation.create(None)
    [path], made = simulation.files, 0
    for commits in (10, 100, 300):
        grow(simulation, commits - made)
        made = commits
        machine.run(repo, "git", "gc", "-q")
        machine.run(repo, "backstory", "import")
        machine.run(repo, "backstory", "index")
        size = f"{len(simulation.files[path]):,} lines, {commits} commits"
        print(f"{size}, no worker: {compare(machine, repo, path, runs)}", flush=True)
        with machine.worker(repo):
            print(f"{size}, worker: {compare(machine, repo, path, runs)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--keep", type=Path, help="Work in this new folder, and leave it.")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure((chosen.keep or Path(folder)).resolve(), chosen.sessions, chosen.runs)


if __name__ == "__main__":
    main()
