"""Commands that the worker runs give what the caller would have got."""

import json
import os
import shutil
import subprocess

import pytest
from hooks_support import eventually, processes
from support import COMMAND, on_terminal, reachable

from backstory.services import background
from backstory.system import wire


@pytest.fixture
def worker(alice):
    alice.chat("s1").prompt("alpha plan").answer("alpha done")
    alice.init()
    alice.env["BACKSTORY_WORKER"] = "1"
    alice.run("import")
    eventually(lambda: wire.call({"ping": True}, 5))
    yield
    background.stop()


def imported(alice, **env):
    """The events, and whether the worker did it. Its children first end, and free the lock."""
    eventually(lambda: len(processes(alice)) == 1 and not any(alice.home.glob(".*/worker.c*")))
    done = alice.run("import", "--json", env={"PYTHONPROFILEIMPORTTIME": "1", **env})
    return json.loads(done.stdout)["imported"][0]["events"], "click" not in done.stderr


@pytest.mark.usefixtures("worker")
def test_it_imports_a_little_from_the_callers_folders_and_leaves_more_to_the_caller(alice):
    alice.chat("s2").prompt("beta plan")
    shutil.move(alice.home / ".claude", alice.home / "moved")
    assert imported(alice, CLAUDE_CONFIG_DIR=str(alice.home / "moved")) == (1, True)
    alice.chat("s3").prompt("gamma plan " * 300_000)
    assert imported(alice) == (1, False)
    assert alice.found("beta") == ["s2"]
    for command in ("sessions", "contributors", "usage"):
        warm = alice.run(command, env={"PYTHONPROFILEIMPORTTIME": "1"})
        assert "click" not in warm.stderr
        assert warm.stdout == alice.run(command, env={"BACKSTORY_WORKER": "0"}).stdout != ""


@pytest.mark.usefixtures("worker")
def test_it_counts_an_import_that_moves_a_session_and_words_errors_alike(alice):
    alice.run("private", "s1", env={"BACKSTORY_WORKER": "0"})
    alice.chat("s2").prompt("go on").call("mcp__backstory__handoff", session="s1").result("…")
    assert imported(alice) == (4, True)
    wrong = "sessions", "--since", "x"
    assert on_terminal(alice, *wrong) == on_terminal(alice, *wrong, BACKSTORY_WORKER="0")


def test_a_reader_that_leaves_changes_neither_the_work_nor_the_exit_code(alice, remote):
    def unread(*arguments):
        reader, writer = os.pipe()
        os.close(reader)
        options = {"cwd": alice.repo, "env": alice.env, "stdout": writer, "stderr": writer}
        code = subprocess.call([*COMMAND, *arguments], **options)
        os.close(writer)
        return code

    alice.chat("s1").prompt("alpha plan")
    alice.link(remote)
    assert (unread("sessions"), unread("export", "s1"), unread("sessions", "-n", "x")) == (0, 0, 2)
    assert unread("push", "--yes") == 0
    assert "alpha plan" in reachable(remote)


@pytest.mark.usefixtures("worker")
def test_it_tidies_git_when_that_is_due(alice):
    stray = alice.git("hash-object", "-w", alice.home / ".gitconfig", cwd=alice.store).strip()
    os.utime(loose := alice.store / ".git/objects" / stray[:2] / stray[2:], (0, 0))
    (alice.state / "tidy-due").touch()
    alice.run("import")
    eventually(lambda: not loose.exists())
