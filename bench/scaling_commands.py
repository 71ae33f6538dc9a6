"""For `scaling.py`: each command and hook, as a whole process."""

from __future__ import annotations

import json
import shlex
import sys
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from scaling_team import Person, Stopwatch, Team, fact

READS = """sessions; sessions --file FILE; sessions --actor bob; show SESSION; diff SESSION
export SESSION; handoff SESSION; contributors; search --keyword QUESTION; ask QUESTION
search --keyword --file FILE QUESTION; recall QUESTION; blame FILE; why FILE:20; why FILE
review HEAD~1..HEAD; usage --since DAY --until DAY; usage --by model; brief; kb list --limit 20
digest --since DAY --until DAY; kb show ID; status; status --line; sync status; teams; teams explain
private; projects; setup; import; index; kb extract; handoff long; diff long --stat *
show long *; sessions --limit 0 *; kb list *; usage *"""


def reading(team: Team, watch: Stopwatch) -> None:
    if watch.wants("usage, the first ever *"):
        watch.time("usage, the first ever *", partial(team.alice.do, "usage"), once=True)
    for row in READS.replace("\n", "; ").split("; "):
        words = map(team.filled, row.removesuffix(" *").split())
        watch.time(row, partial(team.alice.do, *words), once=row.endswith("*"))


def hooks(team: Team, watch: Stopwatch) -> None:
    alice = team.alice
    installed = json.loads((alice.home / ".claude/settings.json").read_text())["hooks"]
    commands = {event: groups[-1]["hooks"][0]["command"] for event, groups in installed.items()}
    for name in ("post-commit", "pre-push"):
        commands[name] = shlex.quote(str(alice.repo / ".git/hooks" / name))

    def fire(event: str, transcript: Path = Path("new")) -> None:
        facts = {
            "session_id": transcript.stem if transcript.suffix else str(uuid.uuid4()),
            "cwd": str(alice.repo),
            "transcript_path": str(transcript),
            "prompt": team.names["QUESTION"],
            "tool_input": {"file_path": str(alice.repo / team.names["FILE"])},
        }
        alice.run(alice.repo, "sh", "-c", commands[event], stdin=json.dumps(facts))

    def end_turn(prompt: Callable[[], str]) -> None:
        fire("Stop", alice.talk(prompt()))

    for event in commands:
        watch.time(event, partial(fire, event))
    if watch.figures:
        alice.do("sync")
    chore = partial(alice.run, alice.repo, sys.executable, "-m", "backstory.chores")
    after_a_turn = partial(chore, "worker.triggered")
    watch.time("the worker, after a turn", after_a_turn, partial(end_turn, lambda: "Tidy it"))
    watch.time("the worker, after a lesson", after_a_turn, partial(end_turn, fact))


def changing(team: Team, watch: Stopwatch) -> None:
    alice, ids = team.alice, []

    def on_a_note(verb: str, *more: str) -> None:
        watch.time(
            f"kb {verb}",
            lambda: alice.do("kb", verb, ids.pop()[-8:], *more),
            lambda: ids.append(alice.note()),
        )

    watch.time("import, one new session", partial(alice.do, "import"), alice.talk)
    watch.time("kb add", alice.note)
    on_a_note("edit", "Something else holds now.")
    on_a_note("pin")
    on_a_note("retire")
    on_a_note("supersede", "Something else holds now.")
    on_a_note("link", team.names["ID"])
    on_a_note("delete")
    watch.time("kb mute", partial(alice.do, "kb", "mute", "nobody", "--undo"))
    watch.time("teams add", lambda: alice.do("teams", "add", f"team-{uuid.uuid4().hex[:6]}"))
    watch.time("sync setup", partial(alice.do, "sync", "setup", "--yes"))


def sharing(team: Team, watch: Stopwatch) -> None:
    alice, bob = team.alice, team.bob
    push, pull = partial(alice.do, "push", "--yes"), partial(bob.do, "pull")

    def pushed(change: Callable[[], object]) -> None:
        change()
        push()

    def settle() -> None:
        push()
        pull()

    for what, change in (("a session", alice.work), ("a note", alice.note)):
        rows = [f"{verb}, {what}" for verb in ("sync status", "status --line", "push", "pull")]
        if any(map(watch.wants, rows)):
            settle()
            change()
        watch.time(rows[0], partial(alice.do, "sync", "status"))
        watch.time(rows[1], partial(alice.do, "status", "--line"))
        watch.time(rows[2], push, change)
        watch.time(rows[3], pull, partial(pushed, change))
    watch.time("push, nothing", push)
    watch.time("pull, nothing", pull)
    watch.time("sync, nothing", partial(alice.do, "sync"))

    name = uuid.uuid4().hex[:8]
    carol = Person(team.folder / name, "carol", team.folder / name / "atlas")
    watch.time(
        "init, joining *",
        partial(carol.do, "init", "--yes", "--no-auto-sync", "--remote", team.remote),
        partial(carol.checkout, "atlas"),
        once=True,
    )


def repairing(team: Team, watch: Stopwatch) -> None:
    """Last, since a store that has forgotten something takes more care ever after."""
    alice, ids, secret = team.alice, [], f"hush-{uuid.uuid4().hex}"

    push = partial(alice.do, "push", "--yes")

    def work() -> None:
        ids.append(alice.work())

    def share() -> None:
        work()
        push()

    def forget() -> None:
        alice.do("forget", "--yes", ids.pop())

    watch.time("private SESSION", lambda: alice.do("private", ids.pop()), work)
    watch.time("doctor *", partial(alice.do, "doctor"), once=True)
    watch.time("index --rebuild *", partial(alice.do, "index", "--rebuild"), once=True)
    watch.time("forget SESSION *", forget, work, once=True)
    watch.time("forget a pushed SESSION *", forget, share, once=True)
    scrub = partial(alice.do, "scrub", "--yes", stdin=secret)
    watch.time("scrub *", scrub, partial(alice.work, f"Try {secret}"), once=True)
    watch.time("push, a note, after a forget", push, alice.note)
