"""Nothing is lost and nothing is doubled."""

import json
import resource
import shutil

import make_corpus
import pytest
import truth
from copies import specstory
from support import reachable

from backstory.services import upkeep
from backstory.services.project import project_at
from backstory.services.taking_back import privacy
from backstory.system import files


def fill(person, sessions=6, turns=30, size=30_000):
    """Enough to use worker processes and to roll files over."""
    for number in range(sessions):
        chat = person.chat(f"s{number}")
        for turn in range(turns):
            chat.prompt(f"turn{turn} " + "word " * (size // 5)).answer("done")


def assert_whole(person, sessions=6, turns=30):
    assert [(s["prompts"], s["answers"]) for s in person.sessions().values()] == [
        (turns, turns)
    ] * sessions
    lines = [
        line for p in person.store.rglob("*.jsonl") for line in p.read_bytes().splitlines()[1:]
    ]
    assert len({json.loads(line)["id"] for line in lines}) == len(lines) == 3 * sessions * turns
    assert len(person.found("turn1", "--limit", "0", "--keyword")) == sessions
    assert person.git("status", "--porcelain", cwd=person.store) == ""
    assert person.ask("doctor")["ok"]


def test_generated_corpus_matches_its_truth(tmp_path):
    make_corpus.generate(tmp_path.resolve(), 8, 7, 2)
    assert truth.check(tmp_path.resolve()) == []


def test_imports_at_once(alice):
    alice.init()
    fill(alice)
    assert [process.wait() for process in [alice.start("import") for _ in range(3)]] == [0, 0, 0]
    assert_whole(alice)


@pytest.mark.parametrize("room", [2_000, 50_000, 700_000])
def test_writes_that_fail_part_way(alice, room):
    alice.init()
    fill(alice)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    assert alice.ask("import", code=1, preexec_fn=limit)["error"]["kind"] == "storage"
    alice.run("import")
    assert_whole(alice)


def history_file(top):
    return next(top.rglob("s0.*.jsonl"))


def garble(paths):
    for path in paths:
        if path.is_file():
            path.write_bytes(b"\xff" * 64)


ACCIDENTS = {
    "git clean": lambda p: p.git("clean", "-xffd"),
    "deleted file": lambda p: history_file(p.store).unlink(),
    "cut file": lambda p: history_file(p.store).write_bytes(
        history_file(p.store).read_bytes()[:400]
    ),
    "garbled file": lambda p: garble([history_file(p.store)]),
    "deleted git folder": lambda p: shutil.rmtree(p.store / ".git"),
    "deleted backup": lambda p: shutil.rmtree(p.state / "backup"),
    "deleted index": lambda p: shutil.rmtree(p.state / "index"),
    "garbled catalogue": lambda p: garble([p.state / "index/catalogue.db"]),
    "garbled text index": lambda p: garble((p.state / "index/text").glob("*.term")),
    "garbled cursors": lambda p: garble([p.state / "cursors.db"]),
}


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_accident_needs_no_repair(alice, accident):
    fill(alice, 2, 3, 50)
    alice.init()
    shutil.rmtree(alice.home / ".claude")
    ACCIDENTS[accident](alice)
    assert len(alice.events("s0", "prompt")) == 3
    assert len(alice.found("turn1", "--keyword")) == 2
    assert_whole(alice, 2, 3)


@pytest.mark.parametrize("accident", ["deleted file", "cut file", "garbled file"])
def test_import_mends_a_file_before_adding_to_it(alice, accident):
    chat = alice.chat("s0").prompt("turn1 " + "word " * 100).answer("done")
    alice.init()
    alice.chat("s1").prompt("turn1").answer("done").prompt("turn2").answer("done")
    alice.run("import")
    ACCIDENTS[accident](alice)
    chat.prompt("turn2").answer("done")
    assert alice.imported()["restored_files"] == 1
    assert_whole(alice, 2, 2)


def cut_unnoticed(person):
    """After an import has seen its folder, which a cut leaves unchanged."""
    person.run("import")
    person.chat("later", start="2026-05-01T10:00:00").prompt("hello")
    person.run("import")
    ACCIDENTS["cut file"](person)


def test_a_scrub_finds_what_only_the_backup_has(alice):
    alice.init()
    alice.chat("s0").prompt("word " * 100).answer("hush-4f9a2c7e")
    cut_unnoticed(alice)
    alice.run("scrub", "--yes", stdin="hush-4f9a2c7e")
    assert alice.holds("hush-4f9a2c7e") == []


def test_a_cut_file_is_pushed_whole(alice, bob, remote, team):
    alice.chat("s0").prompt("word " * 100).answer("the end")
    cut_unnoticed(alice)
    bob.note("Something to pull")
    bob.push()
    alice.push()
    assert "the end" in reachable(remote)


def test_a_pull_keeps_the_backup_of_a_cut_file(alice, remote, team):
    chat = alice.chat("s0").prompt("word " * 100).answer("pushed")
    alice.push()
    chat.prompt("never pushed")
    cut_unnoticed(alice)
    chat.path.unlink()
    alice.git("update-ref", "-d", "refs/backstory/pulled", cwd=alice.store)
    alice.run("pull")
    assert alice.events("s0", "prompt")[-1]["text"] == "never pushed"


def test_a_cut_copy_is_mended_before_it_is_added_to(alice):
    alice.init()
    turns = [("10:00:00", "word " * 100, "done"), ("10:05:00", "go on", "done again")]
    specstory(alice.repo, "s0", turns[0])
    cut_unnoticed(alice)
    specstory(alice.repo, "s0", *turns)
    alice.run("import")
    assert len(alice.events("s0", "prompt")) == 2


@pytest.mark.parametrize("lost", ["history/2026/03/s0.*", "history/2026/03", "history"])
def test_import_restores_what_was_deleted(alice, lost):
    alice.chat("s0").prompt("hello")
    alice.init()
    next(alice.store.glob(lost)).rename(alice.home / "away")
    assert alice.imported()["restored_files"] == 1


def test_import_and_private_look_at_no_other_months_files(alice, monkeypatch):
    alice.chat("old", start="2025-01-01T10:00:00").prompt("hello")
    alice.init()
    alice.chat("s1").prompt("hello")
    alice.run("import")
    alice.chat("s2").prompt("hello")
    walk, walked = files.walk, []

    def noting(*arguments, **options):
        walked.extend(found := list(walk(*arguments, **options)))
        return iter(found)

    monkeypatch.setattr(files, "walk", noting)
    for private in (True, False):
        privacy.set_private(project_at(alice.repo), "s2", private)
        assert ("s2." in alice.git("ls-files", cwd=alice.store)) != private
        assert alice.git("status", "--porcelain", cwd=alice.store) == ""
    assert [path for path, _ in walked if "/2025/01/" in path] == []
    assert alice.ask("doctor")["ok"]


def test_fresh_clone_in_the_same_place_gets_its_history_back(alice):
    alice.chat("s1").prompt("hello")
    alice.init()
    for folder in (alice.repo, alice.home / ".claude"):
        shutil.rmtree(folder)
    alice.checkout("shop", "https://github.com/acme/shop")
    assert alice.init()["sessions"] == 1


def test_doctor_finds_and_fixes_a_broken_repository(alice):
    fill(alice, 2, 3, 50)
    alice.init()
    garble((alice.store / ".git/objects").rglob("*"))
    assert not alice.ask("doctor", code=1)["ok"]
    alice.run("doctor", "--fix")
    assert_whole(alice, 2, 3)


def test_rebuilt_index_equals_the_incremental_one(alice):
    chat = alice.chat("s1").prompt("retry limit").edit("a.py", "1", "2")
    alice.init()
    chat.prompt("retry again").answer("retried")
    alice.run("import")
    # Another writer holds the same events, and sorts first.
    mine, writer = next(alice.store.rglob("s1.*")), alice.state.name
    theirs = mine.with_name(mine.name.replace(writer, "0" * 32))
    theirs.write_text(mine.read_text().replace(writer, "0" * 32).replace('"alice"', '"bob"'))
    for actor in ("bob", "alice"):
        alice.run("index")
        before = alice.sessions(), sorted(alice.found("retry"))
        assert (before[0]["s1"]["actor"], before[0]["s1"]["prompts"]) == (actor, 2)
        alice.run("index", "--rebuild")
        assert (alice.sessions(), sorted(alice.found("retry"))) == before
        theirs.unlink(missing_ok=True)


def test_the_users_git_setup_cannot_reach_the_store(alice):
    (alice.home / "ignore").write_text("*.jsonl\n")
    alice.git("config", "--global", "core.excludesFile", alice.home / "ignore")
    alice.git("config", "--global", "commit.gpgSign", "true")
    alice.chat("s1").prompt("hello")
    head = alice.git("rev-parse", "HEAD")
    hook = {"GIT_DIR": str(alice.repo / ".git"), "GIT_INDEX_FILE": str(alice.repo / ".git/index")}
    alice.init(env=hook)
    assert "s1." in alice.git("ls-tree", "-r", "HEAD", cwd=alice.store)
    assert (alice.git("rev-parse", "HEAD"), alice.git("status", "--porcelain")) == (head, "")
    assert (alice.home / ".backstory").stat().st_mode & 0o777 == 0o700


def test_newer_format_is_left_untouched(alice):
    alice.init()
    manifest = alice.store / "store.json"
    manifest.write_text('{"format": 99}')
    alice.chat("s1").prompt("hello")
    for command in (["import"], ["sessions"], ["init"], ["doctor", "--fix"]):
        assert "Upgrade" in alice.ask(*command, code=1)["error"]["hint"]
    assert (manifest.read_text(), list(alice.store.rglob("*.jsonl"))) == ('{"format": 99}', [])


def test_purge_needs_a_yes_and_leaves_the_transcripts(alice):
    chat = alice.chat("s1").prompt("hello")
    alice.init()
    state = alice.state
    alice.run("purge", code=2)
    alice.run("purge", "--yes")
    assert (alice.store.exists(), state.exists(), chat.path.exists()) == (False, False, True)
    assert alice.ask("projects")["projects"] == []


def test_long_session_is_split_and_a_new_turn_changes_only_its_last_file(alice):
    chat = alice.chat("s1")
    for _ in range(30):
        chat.prompt("word " * 10_000)
    alice.init()
    first, last = sorted(alice.store.glob("history/*/*/*"))
    assert first.stat().st_size < 1.1 * 2**20
    before = alice.git("rev-parse", "HEAD", cwd=alice.store).strip()
    chat.prompt("one more")
    alice.run("import")
    changes = alice.git("diff", "--numstat", before, "HEAD", "--", "history", cwd=alice.store)
    assert changes.split() == ["1", "0", str(last.relative_to(alice.store))]


def test_a_bug_is_not_taken_for_damage(alice):
    alice.init()
    before = (alice.state / "index").stat().st_ino
    with pytest.raises(ValueError, match="invalid literal"):
        upkeep.read(project_at(alice.repo), lambda _: int("x"))
    assert (alice.state / "index").stat().st_ino == before
