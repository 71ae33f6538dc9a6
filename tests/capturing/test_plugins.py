"""Readers from other packages."""

import shutil
import subprocess
import sys
from pathlib import Path

from copies import lines, write

EXAMPLE = Path(__file__).parents[2] / "docs/example_reader.py"
BROKEN = """
from example_reader import Parrot
class Lost(Parrot):
    name = label = "lost"
    def folders(env, home): raise RuntimeError("no folder")
    def identify(path, records): raise KeyError("no idea")
class Choking(Parrot):
    name = label = "choking"
    def folders(env, home): return [home / ".choking"]
    def feed(self, record): raise KeyError("choked")
class Stuck(Parrot):
    name = label = "stuck"
    def folders(env, home): return [home / ".stuck"]
    def feed(self, record): pass
    def flush(self): raise KeyError("stuck")
class Impostor(Parrot):
    name = "claude"
"""


def install(site, name, *targets):
    """As pip lays it out."""
    points = "".join(f"r{number} = {target}\n" for number, target in enumerate(targets))
    write(site / f"{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n")
    write(site / f"{name}-1.dist-info/entry_points.txt", f"[backstory.agents]\n{points}")


def test_the_example_is_found_once_installed_and_broken_ones_stop_nothing(alice, tmp_path):
    site = tmp_path / "site"
    write(site / "broken.py", BROKEN)
    shutil.copy(EXAMPLE, site)
    alice.env |= {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    row = {"chat": "p1", "id": "1", "at": "2026-03-02T10:00:00Z", "dir": str(alice.repo)}
    row |= {"from": "person", "text": "Polly wants a cracker"}
    write(alice.home / ".parrot/p1.jsonl", lines([row]))
    write(alice.home / ".choking/c1.jsonl", lines([row | {"chat": "c1"}]))
    write(alice.home / ".stuck/k1.jsonl", lines([row | {"chat": "k1"}]))
    assert alice.init()["sessions"] == 0

    alice.chat("s1").prompt("alpha")
    install(site, "parrot", "example_reader:Parrot")
    install(site, "bad", "missing:Reader", "broken:Lost", "broken:Choking", "broken:Impostor")
    install(site, "worse", "broken:Stuck")
    problems = {Path(problem["path"]).name for problem in alice.imported()["problems"]}
    assert problems == {"missing:Reader", "broken:Lost", "c1.jsonl", "k1.jsonl", "broken:Impostor"}
    assert {id_: s["agent"] for id_, s in alice.sessions().items()} == {
        "p1": "parrot",
        "s1": "claude",
    }
    assert alice.found("cracker", "--agent", "parrot") == ["p1"]

    def loaded(*arguments):
        command = [sys.executable, "-v", "-m", "backstory", *arguments]
        return subprocess.run(command, cwd=alice.repo, env=alice.env, capture_output=True).stderr

    assert b"import 'importlib.metadata'" not in loaded("import")
    assert b"example_reader" not in loaded("search", "cracker")
