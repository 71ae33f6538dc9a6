"""What the hooks do once they are installed."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import threading
import time

import pytest
from hooks_support import (
    EVENTS,
    command,
    end_turn,
    eventually,
    fire,
    processes,
    queued,
    queued_names,
)
from support import reachable

from backstory.system import flocks
from backstory.system.locks import Lock

LESSON = "Caching the cart in Redis failed, because eviction dropped carts under load."
RELATED = "Should we cache the cart in Redis to survive eviction?"

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="Lists processes through /proc.")


@pytest.fixture
def hooked(alice):
    alice.run("init", "--local")
    alice.note(LESSON, "--kind", "dead-end")


@pytest.fixture
def linked(alice, bob, remote):
    alice.link(remote)
    bob.run("init", "--remote", remote)


@pytest.fixture
def with_worker(alice, bob):
    for person in (alice, bob):
        person.env |= {"BACKSTORY_WORKER": "1", "BACKSTORY_WORKER_IDLE": "60"}
    yield
    for person in (alice, bob):
        person.run("uninstall", "--all")


def share(alice, session):
    alice.chat(session).prompt("hello")
    alice.push()


def test_prompt_brings_a_lesson_once_until_the_context_is_compacted(alice, hooked):
    assert fire(alice, "prompt", prompt="Translate the greeting into Portuguese") == ""
    assert LESSON in fire(alice, "prompt", prompt=RELATED)
    assert fire(alice, "prompt", prompt=RELATED) == ""
    assert LESSON in fire(alice, "prompt", "another", prompt=RELATED)
    fire(alice, "start", source="compact")
    assert LESSON in fire(alice, "prompt", prompt=RELATED)


def test_a_compaction_that_fires_no_hook_counts_once_it_is_captured(alice, hooked):
    assert LESSON in fire(alice, "prompt", prompt=RELATED)
    for start, is_told in (("2020-01-01T10:00:00", False), ("2100-01-01T10:00:00", True)):
        chat = alice.chat("now", start=start)
        chat.count = int(start[:4])
        chat.prompt("hello").prompt("So far, nothing.", isCompactSummary=True)
        alice.run("import")
        assert (LESSON in fire(alice, "prompt", prompt=RELATED)) == is_told


def test_what_a_program_put_in_the_prompt_recalls_nothing(alice, hooked):
    for tag in ("hook_context", "task-notification", "backstory-context"):
        assert fire(alice, "prompt", prompt=f"<{tag}>{RELATED}</{tag}>\ngo on") == ""


def test_brief_holds_only_what_is_pinned_and_about_no_file(alice, hooked):
    (alice.repo / "app.py").touch()
    for text in ("Money is in integer cents, e.g. with Node.js too.", "Keep app.py free of I/O."):
        alice.run("kb", "pin", alice.note(text))
    brief = fire(alice, "start", source="startup")
    assert ("integer cents" in brief, "app.py" in brief, "Redis" in brief) == (True, False, False)
    assert fire(alice, "start", source="resume") == ""


def test_reading_a_file_brings_what_is_pinned_or_failed_there_once(alice, hooked):
    (alice.repo / "src/my cart").mkdir(parents=True)
    for name in ("src/pay.py", "src/repay.py", "pay.py", "src/my cart/totals.py"):
        (alice.repo / name).touch()
    alice.note("Floats in src/pay.py lost cents.", "--kind", "dead-end")
    alice.note("src/pay.py was written on a Tuesday.")
    alice.run("kb", "retire", alice.note("src/pay.py broke in 1999.", "--kind", "dead-end"))
    alice.run("kb", "pin", alice.note("totals.py must round half up.", "--kind", "decision"))

    def read(session="now", **tool):
        return fire(alice, "read", session, alice.repo / "src", tool_input=tool)

    assert read(file_path="repay.py") + read(file_path=str(alice.repo / "pay.py")) == ""
    told = read(file_path=str(alice.repo / "src/pay.py"))
    assert ("Floats" in told, "Tuesday" in told, "1999" in told) == (True, False, False)
    assert read(file_path="pay.py") == ""
    assert "half up" in read(command="ls && sed -n '1,40p' 'my cart/totals.py' | head")
    assert read("other", command="rm pay.py") == ""


def test_ended_turn_is_there_for_the_next_command_and_the_queue_holds_no_text(alice, hooked):
    chat = alice.chat("s1").prompt("alpha plan").answer("alpha done")
    alice.chat("s2").prompt("still going")
    fire(alice, "stop", "s1", transcript_path=str(chat.path), last_assistant_message="alpha done")
    assert not alice.holds("alpha")
    assert list(alice.sessions()) == ["s1"]
    assert "alpha done" in alice.git("grep", "-h", "alpha", "HEAD", cwd=alice.store)
    assert not queued(alice)


def test_long_turn_is_committed_before_it_ends(alice, hooked):
    chat = alice.chat("s1").prompt("alpha plan")
    fire(alice, "read", chat.id)
    assert not queued(alice)
    os.utime(alice.state / "active", (0, time.time() - 25 * 60))
    for _ in range(2):
        fire(alice, "read", chat.id)
    assert queued_names(alice) == ["agent-complete"]
    assert list(alice.sessions()) == ["s1"]


def test_turn_is_captured_from_inside_a_submodule_and_with_the_agents_own_variables(alice, hooked):
    inner, chat = alice.checkout("shop/lib"), alice.chat("s1").prompt("alpha plan")
    fire(alice, "stop", "s1", inner)
    assert list(alice.sessions(env={"CLAUDE_CONFIG_DIR": str(alice.home / "work")})) == [chat.id]


@pytest.mark.parametrize("other", ["not set up", "no auto-sync", "no repository", "a copy"])
def test_hooks_do_nothing_elsewhere(alice, hooked, other):
    folder = alice.home if other == "no repository" else alice.checkout("blog")
    if other == "a copy":
        folder = shutil.copytree(alice.repo, alice.home / "copy")
    if other == "no auto-sync":
        alice.init(cwd=folder)
        alice.run("kb", "add", LESSON, cwd=folder)
    before = set(alice.home.rglob("*"))
    for moment in EVENTS:
        assert fire(alice, moment, cwd=folder, prompt=RELATED) == ""
    assert set(alice.home.rglob("*")) == before


@pytest.mark.parametrize(
    "stdin",
    [
        b"",
        b"\xff\xfe\0",
        b"[1]",
        b"[" * 100_000,
        b'{"session_id": 5, "cwd": [], "prompt": {}, "tool_input": "x"}',
        rb'{"session_id": "../\u0000\ud800", "transcript_path": "/\u0000", "prompt": "\ud800 x"}',
    ],
    ids=range(6),
)
def test_nonsense_on_standard_input_harms_nothing(alice, hooked, stdin):
    for moment in ("prompt", "read", "stop"):
        assert fire(alice, moment, stdin=stdin) == ""
    alice.run("sync")
    assert not queued(alice)


def test_locked_store_is_still_read_and_a_damaged_index_is_left_to_be_mended(alice, hooked):
    with (alice.state / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert LESSON in fire(alice, "prompt", prompt=RELATED)
        end_turn(alice, alice.chat("s1").prompt("alpha plan"))
    (alice.state / "index/catalogue.db").write_bytes(b"damaged" * 1000)
    assert fire(alice, "prompt", "next", prompt=RELATED) == ""
    assert (alice.state / "index/catalogue.db").read_bytes().startswith(b"damaged")
    alice.run("sync", "--trigger", "test")
    assert LESSON in fire(alice, "prompt", "next", prompt=RELATED)
    assert "s1" in alice.sessions()


def test_hooks_that_only_queue_load_no_library(alice, hooked):
    program = alice.home / ".backstory/bin/backstory-hook"
    program.write_text(program.read_text().replace(" -IS ", " -IS -X importtime "))
    done = subprocess.run(
        [program, "claude", "agent-complete"],
        input=json.dumps({"session_id": "s1", "cwd": str(alice.repo)}),
        capture_output=True,
        text=True,
        env=alice.env,
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "backstory.hook" in loaded
    assert not loaded & {"re", "typing", "pathlib", "msgspec", "subprocess", "click"}
    assert len(queued(alice)) == 1


def test_automatic_pulls_keep_to_the_cooldown_and_a_manual_one_ignores_it(alice, bob, linked):
    def pulled_by(*command):
        share(alice, session := f"s{len(alice.sessions())}")
        bob.run(*command)
        return session in bob.sessions()

    assert pulled_by("sync", "--trigger", "post-commit")
    assert not pulled_by("sync", "--trigger", "post-commit")
    assert pulled_by("pull")
    assert "cooldown=600s" in bob.run("status").stdout
    # As the settings are typed by hand, comment and all.
    typed = '{"projects": {"~/shop": {"syncAutomation": {\n"remotePullCooldownSec": 0 // now\n}}}}'
    (bob.home / ".backstory/settings.json").write_text(typed)
    assert pulled_by("sync", "--trigger", "post-commit")
    bob.run("sync", "setup", "--no-auto-pull")
    assert not pulled_by("sync")
    assert "0, // now" in (bob.home / ".backstory/settings.json").read_text()


def test_each_switch_turns_off_only_its_own_hook(alice, hooked):
    alice.run("sync", "setup", "--no-agent-complete", "--no-inject")
    assert "post-commit:on, agent-complete:off" in alice.run("status").stdout
    end_turn(alice, alice.chat("s1").prompt("alpha plan"))
    assert fire(alice, "prompt", prompt=RELATED) == ""
    assert not alice.sessions()
    alice.git("commit", "--allow-empty", "-m", "More")
    alice.run("hook", "git", "pre-push")
    assert queued_names(alice) == ["post-commit", "pre-push"]
    assert list(alice.sessions()) == ["s1"]
    alice.run("sync", "setup", "--inject")
    assert LESSON in fire(alice, "prompt", prompt=RELATED)


def test_remote_that_is_down_loses_no_turn_and_is_reported(alice, bob, remote, linked):
    shutil.rmtree(remote)
    end_turn(bob, bob.chat("s1").prompt("alpha plan"))
    bob.run("sync", "--trigger", "post-commit")
    assert "s1" in bob.sessions()
    assert not queued(bob)
    assert bob.run("status", "--line").stdout == "backstory: 1 to push, sync failed\n"


def test_nothing_is_pushed_until_the_person_says_so_for_that_remote(alice, bob, remote, linked):
    bob.chat("s1").prompt("alpha plan")
    bob.run("sync", "--trigger", "post-commit")
    bob.run("sync", "setup", "--auto-push", code=2)
    assert "alpha plan" not in reachable(remote)
    bob.run("sync", "setup", "--auto-push", "--yes")
    bob.run("sync", "--trigger", "post-commit")
    assert "alpha plan" in reachable(remote)
    assert bob.run("status", "--line").stdout == "backstory: nothing to push\n"
    bob.run("init", "--yes", "--remote", other := remote.with_name("other.git"))
    bob.run("sync", "--trigger", "post-commit")
    assert "alpha plan" not in reachable(other)


def test_status_line_is_silent_outside_a_repository_that_is_set_up(alice):
    assert alice.run("status", "--line").stdout == ""
    alice.init()
    assert alice.run("status", "--line").stdout == "backstory: local\n"


def test_worker_pulls_at_session_start_and_answers_the_prompt(alice, bob, with_worker, linked):
    alice.note(LESSON, "--kind", "dead-end")
    alice.push()
    fire(bob, "start")
    eventually(lambda: bob.graph() and not queued(bob))
    assert LESSON in fire(bob, "prompt", prompt=RELATED)
    assert fire(bob, "prompt", prompt=RELATED) == ""


@needs_proc
def test_many_hooks_at_once_leave_one_worker_lose_no_turn_and_end(alice, hooked):
    alice.env |= {"BACKSTORY_WORKER": "1", "BACKSTORY_WORKER_IDLE": "2"}
    chats = [alice.chat(f"s{number}").prompt(f"turn {number}") for number in range(200)]
    hooks = []
    for chat in chats:
        facts = {"session_id": chat.id, "cwd": chat.cwd, "transcript_path": str(chat.path)}
        (payload := alice.home / "payloads" / chat.id).parent.mkdir(exist_ok=True)
        payload.write_text(json.dumps(facts))
        script = f'read go; {{ {command(alice, "stop")}; }} < "$0"'
        hooks.append(
            subprocess.Popen(["sh", "-c", script, payload], stdin=subprocess.PIPE, env=alice.env)
        )
    for hook in hooks:
        hook.stdin.close()
    assert {hook.wait() for hook in hooks} == {0}
    assert sum("backstory.worker" in process for process in processes(alice)) == 1
    eventually(lambda: not processes(alice))
    assert not queued(alice)
    assert len(list(alice.store.glob("history/*/*/*"))) == 200


def test_asking_whether_a_worker_runs_cannot_stop_one_from_starting(tmp_path):
    path = tmp_path / "lock"
    with path.open("w") as asking, path.open("w") as starting:
        fcntl.flock(asking, fcntl.LOCK_SH)
        assert not Lock(path).is_taken()
        threading.Timer(0.05, asking.close).start()
        assert flocks.take(starting.fileno())
        assert Lock(path).is_taken()


def test_hook_in_a_linked_worktree_goes_by_that_worktrees_files_and_branch(alice, hooked):
    alice.git("worktree", "add", "-q", "-b", "feature", tree := alice.home / "tree")
    (tree / "app/src").mkdir(parents=True)
    (tree / "app/src/pay.py").write_text("def to_cents(): ...\n")
    alice.git("add", ".", cwd=tree)
    note = alice.note("Floats in `to_cents` in src/pay.py lost money.", "--kind", "dead-end")
    assert "Floats" in fire(alice, "read", cwd=tree, tool_input={"file_path": "app/src/pay.py"})
    for folder, stale in ((tree, None), (alice.repo, "src/pay.py is gone")):
        assert alice.ask("kb", "show", note, cwd=folder)["stale"] == stale
    chat = alice.chat("s1", tree)
    chat.branch = "feature"
    fire(alice, "stop", "s1", tree, transcript_path=str(chat.edit("src/pay.py", "a", "b").path))
    session = alice.sessions()["s1"]
    assert (session["branch"], session["files"]) == ("feature", ["src/pay.py"])


def test_what_is_told_is_more_than_a_preview_and_well_below_the_agents_limit(alice, hooked):
    (alice.repo / "app.py").touch()
    for number in range(5):
        alice.run("kb", "pin", alice.note(f"Rule {number}: " + "word " * 900))
    for number in range(3):
        alice.note(f"In app.py {number}: " + "word " * 900, "--kind", "dead-end")
    for told in fire(alice, "start"), fire(alice, "read", tool_input={"file_path": "app.py"}):
        assert "word " * 60 in told
        assert len(told) < 5000


def test_hook_gives_up_by_itself_when_its_input_never_ends(alice):
    code = "from backstory import hook; hook._MOST_SECONDS = 0.05; hook.main(['claude', 'prompt'])"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as hook:
        assert hook.wait(60) == 0


@needs_proc
def test_uninstall_leaves_no_process(alice, with_worker, hooked):
    end_turn(alice, alice.chat("s1").prompt("alpha plan"))
    eventually(lambda: any("backstory.chores" in process for process in processes(alice)))
    alice.run("uninstall")
    eventually(lambda: not processes(alice), seconds=20)
