"""A full disk, a wrong clock and little memory."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import timing
from support import COMMAND, Person, reachable

pytestmark = pytest.mark.real


def test_full_disk(tmp_path):
    """On a small file system of its own, which only a new mount namespace can have."""
    script = 'mount -t tmpfs -o size=48m none "$1" && exec "$2" "$3" "$1"'
    arguments = [tmp_path.resolve(), sys.executable, __file__]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run(["unshare", "-rm", "sh", "-c", script, "-", *arguments], env=env, check=True)


def work_on_a_full_disk(disk):
    alice, bob, remote = Person(disk / "alice"), Person(disk / "bob", "bob"), disk / "history.git"
    alice.link(remote)
    bob.link(remote)
    failures = 0

    def squeezed(person, room, *command):
        nonlocal failures
        free = os.statvfs(disk)
        (disk / "filler").write_bytes(bytes(free.f_bavail * free.f_frsize - room))
        if error := person.ask(*command, code=None).get("error"):
            print(room, command, error)
            assert "room" in error["hint"] or "space" in error["hint"]
            failures += 1
        (disk / "filler").unlink()
        person.run(*command)

    rooms = (0, 8_192, 32_768, 131_072, 400_000)
    for room in rooms:
        for session in (f"kept{room}", f"gone{room}"):
            alice.chat(session).prompt(f"zq{session}qz " + os.urandom(20_000).hex(" "))
        squeezed(alice, room, "import")
        squeezed(alice, room, "push", "--yes")
        squeezed(bob, room, "pull")
        squeezed(alice, room, "forget", f"gone{room}", "--yes")
        squeezed(bob, room, "pull")
        squeezed(bob, room, "index", "--rebuild")
    assert failures > 15
    for person in (alice, bob):
        assert {s["id"]: s["prompts"] for s in person.sessions().values()} == {
            f"kept{room}": 1 for room in rooms
        }
        assert person.holds("zqgone") == []
        assert person.ask("doctor")["ok"]
    assert "zqgone" not in reachable(remote)


def with_clock(year, folder):
    (folder / "sitecustomize.py").write_text(
        f"import time_machine\ntime_machine.travel('{year}-06-01T12:00Z').start()\n"
    )
    return {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize("year", [1971, 2099])
def test_wrong_clock(alice, bob, team, year, tmp_path):
    wrong = with_clock(year, tmp_path)
    kept, gone = alice.note("first"), alice.note("to be deleted")
    alice.push()
    bob.run("pull", env=wrong)
    bob.chat("b1").prompt("beta plan")
    bob.run("kb", "edit", kept, "second", env=wrong)
    bob.run("kb", "edit", gone, "to be deleted, soon", env=wrong)
    bob.run("kb", "add", "holds hunter2hunter2", env=wrong)
    bob.run("push", "--yes", env=wrong)
    alice.run("pull")
    assert "second" in alice.notes()
    alice.run("kb", "edit", kept, "third")
    alice.run("kb", "delete", gone)
    alice.run("scrub", "--yes", stdin="hunter2hunter2")
    alice.push()
    bob.run("forget", "s1", "--yes", env=wrong)
    bob.run("sync", "--push", "--yes")
    alice.run("forget", "s1", "--yes")
    assert bob.notes() == alice.notes() == ["holds [REDACTED:custom]", "third"]
    assert list(bob.sessions()) == list(alice.sessions()) == ["b1"]
    assert bob.holds("hunter2hunter2") == bob.holds("alpha plan") == []


def test_huge_session_and_line_fit_in_little_memory(alice):
    alice.init()
    chat = alice.chat("huge")
    text = " ".join(f"word{number}" for number in range(5_000))
    turns = 200 * 2**20 // (2 * len(text))
    for turn in range(turns):
        chat.prompt(f"turn {turn}").shell("cat log", text).answer(text)
    alice.chat("wide").prompt("needle " + text * 480).answer("done")
    # Linux refuses to allocate past the cap, which leaves out only the files that are mapped.
    capped = ["sh", "-c", 'ulimit -d 488281 && exec "$@"', "-", *COMMAND]
    command = [sys.executable, "-c", timing.LAUNCHER, *capped, "import"]
    assert int(subprocess.check_output(command, cwd=alice.repo).split()[-1]) < 500e6
    assert {s["id"]: s["prompts"] for s in alice.sessions().values()} == {"huge": turns, "wide": 1}
    assert alice.found("needle") == ["wide"]


if __name__ == "__main__":
    work_on_a_full_disk(Path(sys.argv[1]))
