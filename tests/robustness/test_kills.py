"""A command can be killed at any instant. More instants: `pytest -m real --kills 50`."""

import random
import time

import forking
import pytest
from support import reachable

pytestmark = pytest.mark.real

TURNS = 3


class World:
    """Two linked people. Each round gives Alice a session, and a command that is then killed."""

    def __init__(self, alice, bob, remote):
        self.alice, self.bob, self.remote = alice, bob, remote
        self.kept, self.gone = [], []
        alice.link(remote)
        bob.link(remote)

    def work(self, words=20):
        session = f"s{len(self.kept) + len(self.gone):03}"
        chat = self.alice.chat(session)
        for _ in range(TURNS):
            chat.prompt(f"zq{session}qz " + "word " * words).answer("done")
        self.kept.append(session)
        return session

    def shared(self):
        session = self.work()
        self.alice.push()
        return session

    def take_back(self):
        session = self.shared()
        self.bob.run("pull")
        self.gone.append(self.kept.pop())
        return session

    def capture(self):
        self.work(120_000)  # Enough to roll over into a second file.
        return self.alice, ["import"]

    def index(self):
        self.shared()
        return self.alice, ["index", "--rebuild"]

    def push(self):
        self.work()
        return self.alice, ["push", "--yes"]

    def pull(self):
        self.shared()
        return self.bob, ["pull"]

    def forget(self):
        return self.alice, ["forget", self.take_back(), "--yes"]

    def pull_a_forget(self):
        self.alice.run("forget", self.take_back(), "--yes")
        return self.bob, ["pull"]

    def check(self, person):
        found = {s["id"]: (s["prompts"], s["answers"]) for s in person.sessions().values()}
        assert found == dict.fromkeys(self.kept, (TURNS, TURNS))
        assert sorted(person.found("done", "--keyword", "--limit", "0")) == sorted(
            self.kept * TURNS
        )
        lines = sum(p.read_bytes().count(b"\n") - 1 for p in person.store.glob("history/*/*/*"))
        assert lines == 3 * TURNS * len(self.kept)
        assert person.git("status", "--porcelain", cwd=person.store) == ""
        assert person.ask("doctor")["ok"]
        for session in self.gone[-1:]:
            assert person.holds(f"zq{session}qz") == []
            assert f"zq{session}qz" not in reachable(self.remote)


@pytest.mark.parametrize("job", ["capture", "index", "push", "pull", "forget", "pull_a_forget"])
def test_nothing_is_lost_or_doubled(alice, bob, remote, job, pytestconfig):
    world, rng = World(alice, bob, remote), random.Random(job)
    prepare, kills = getattr(world, job), pytestconfig.getoption("kills")
    person, command = prepare()
    began = time.monotonic()
    person.run(*command)
    duration = time.monotonic() - began
    while kills:
        person, command = prepare()
        process = forking.start(command, person.repo, person.env)
        process.join(instant := rng.uniform(0, duration))
        process.kill()  # Any git that it started lives on.
        process.join()
        if process.exitcode == -9:
            kills -= 1
        else:
            duration = instant
        print(f"After {instant:.3f} s: {process.exitcode}")
        person.run(*command)
        world.check(person)
    alice.push()
    bob.run("pull")
    world.check(bob)
