"""Whichever single file is damaged, nothing is lost, and `doctor --fix` repairs the rest."""

import re
import shutil

import pytest

DAMAGE = {
    "garbled": lambda path: path.write_bytes(b"\xff\x00{" * 40),
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "deleted": lambda path: path.unlink(),
}
SETTINGS = ("repos.yaml", "binding.json")
"""What a person chose, and chooses again with `init`."""


def one_of_each_kind(*folders):
    kinds = {}
    for folder in folders:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and path.stat().st_size:
                kinds.setdefault(re.sub(r"[0-9a-f/-]{32,}", "*", str(path)), path)
    return kinds.values()


def seen_by(person):
    return (
        {s["id"]: s["prompts"] for s in person.sessions().values()},
        sorted(person.found("plan", "--keyword")),
        person.notes(),
        person.ask("usage")["total"]["output"],
    )


@pytest.mark.real
@pytest.mark.parametrize("damage", DAMAGE)
def test_each_file_in_turn(alice, bob, team, remote, tmp_path, damage):
    alice.chat("s2").prompt("secret plan").answer("kept")
    alice.chat("s3").prompt("forgotten plan").answer("gone")
    alice.run("import")
    alice.run("private", "s2")
    alice.run("forget", "s3", "--yes")
    alice.note("Refunds are idempotent")
    bob.chat("b1").prompt("beta plan").answer("beta done")
    bob.push()
    alice.run("pull")
    shutil.rmtree(alice.home / ".claude")
    expected, ours = seen_by(alice), (alice.store, alice.home / ".backstory")
    for number, folder in enumerate(ours):
        shutil.copytree(folder, tmp_path / f"whole{number}")
    for path in one_of_each_kind(*ours):
        print(path)
        for number, folder in enumerate(ours):
            shutil.rmtree(folder)
            shutil.copytree(tmp_path / f"whole{number}", folder)
        DAMAGE[damage](path)
        alice.run("sessions", code=None)
        if path.name in SETTINGS:
            path.unlink(missing_ok=True)
            alice.link(remote)
        alice.run("doctor", "--fix")
        alice.run("pull")
        assert seen_by(alice) == expected
