"""Five writers on real git, doing everything at once. More: `pytest -m real --seeds 3,4,5`."""

import random
import time

import pytest
from support import Person, reachable

pytestmark = pytest.mark.real


class Simulation:
    def __init__(self, folder, remote, seed):
        self.rng, self.remote = random.Random(seed), remote
        names = ("alice", "alice", "bob", "carol", "dan")
        self.people = [Person(folder / f"{name}{n}", name) for n, name in enumerate(names)]
        self.chats = {}
        self.prompts = {}
        self.forgotten = set()
        self.untouched_notes = {}
        self.count = 0
        for person in self.people:
            person.link(remote)

    def word(self, session):
        """Only this session's text, and knowledge drawn from it, has this word."""
        return f"zq{session}qz"

    def own(self, person):
        sessions = [s for s, (owner, _) in self.chats.items() if owner is person]
        return [session for session in sessions if session not in self.forgotten]

    def capture(self, person):
        if not self.own(person) or self.rng.random() < 0.5:
            session = f"s{len(self.chats):03}"
            self.chats[session] = person, person.chat(session)
        else:
            session = self.rng.choice(self.own(person))
        self.chats[session][1].prompt(self.word(session)).answer("done")
        self.prompts[session] = self.prompts.get(session, 0) + 1
        person.run("import")

    def add(self, person):
        self.count += 1
        if self.own(person) and self.rng.random() < 0.5:
            session = self.rng.choice(self.own(person))
            person.run("kb", "add", self.word(session), "--session", session)
        else:
            self.untouched_notes[person.note(f"note {self.count}")] = f"note {self.count}"

    def change(self, person):
        entities = sorted(person.ask("kb", "list")["entities"], key=lambda e: e["text"])
        if entities:
            entity = self.rng.choice(entities)
            self.untouched_notes.pop(entity["id"], None)
            edit = ("edit", entity["id"], f"{entity['text']} {person.name}")
            link = ("link", entity["id"], entities[0]["id"])
            person.run("kb", *self.rng.choice([edit, edit, link, ("delete", entity["id"])]))

    def push(self, person):
        person.run("push", "--yes")

    def pull(self, person):
        person.run("sync")

    def forget_while_others_push(self, person):
        if self.own(person):
            session = self.rng.choice(self.own(person))
            others = self.rng.sample([p for p in self.people if p is not person], 2)
            pushes = [other.start("push", "--yes") for other in others]
            person.run("forget", session, "--yes")
            self.forgotten.add(session)
            assert [push.wait() for push in pushes] == [0, 0]

    def git_by_hand(self, person):
        assert "CONFLICT" not in person.git("pull", "--no-edit", cwd=person.store, check=False)
        assert not (person.store / ".git/MERGE_HEAD").exists()
        person.git("push", cwd=person.store, check=False)

    def offline(self, person):
        away = self.remote.rename(self.remote.with_name("away"))
        person.run(*self.rng.choice([("push", "--yes"), ("pull",)]), code=1)
        if self.own(person) and self.rng.random() < 0.3:
            self.forgotten.add(session := self.rng.choice(self.own(person)))
            person.run("forget", session, "--yes", code=1)
        away.rename(self.remote)

    def killed(self, person):
        command = self.rng.choice([("push", "--yes"), ("sync",), ("forget", "--yes")])
        if "forget" in command and self.own(person):
            command += (self.rng.choice(self.own(person)),)
        process = person.start(*command)
        time.sleep(self.rng.uniform(0.1, 0.8))
        process.kill()
        process.wait()
        if len(command) == 3 and person.run("index") and command[2] not in person.sessions():
            self.forgotten.add(command[2])

    def run(self, steps):
        weights = {self.capture: 5, self.add: 3, self.change: 3, self.push: 5, self.pull: 2}
        weights |= {self.forget_while_others_push: 1, self.git_by_hand: 3}
        weights |= {self.offline: 1, self.killed: 3}
        chosen = self.rng.choices(list(weights), list(weights.values()), k=steps)
        chosen.insert(self.rng.randrange(steps), Person.enlarge_graph)
        for step in chosen:
            person = self.rng.choice(self.people)
            print(step.__name__, person.home.name)
            step(person)
        for _ in range(2):
            for person in self.people:
                person.push()
        for person in self.people:
            person.run("pull")


def test_everyone_converges(tmp_path, remote, seed):
    world = Simulation(tmp_path.resolve(), remote, seed)
    world.run(70)
    expected = {s: count for s, count in world.prompts.items() if s not in world.forgotten}
    assert len({person.graph() for person in world.people}) == 1
    assert {*world.untouched_notes.values()} <= {*world.people[0].notes()}
    shared = reachable(remote)
    for person in world.people:
        assert {s["id"]: s["prompts"] for s in person.sessions().values()} == expected
        assert person.ask("doctor")["ok"]
        for session in world.forgotten:
            assert person.holds(world.word(session)) == []
            assert person.found(world.word(session), "--keyword") == []
            assert world.word(session) not in shared
