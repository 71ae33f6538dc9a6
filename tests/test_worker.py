"""Commands that the worker runs give what the caller would have got."""

import json
import shutil

import pytest
from hooks_support import eventually, processes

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
