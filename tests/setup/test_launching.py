"""`run` and `watch`."""

import signal

import pytest
from hooks_support import eventually
from support import on_terminal


@pytest.fixture
def agent(bob):
    """Writes a program that stands for Claude Code, and leaves a transcript as it would."""
    chat = bob.chat("live").prompt("alpha plan").answer("alpha done")
    chat.path.rename(bob.home / "transcript")
    bob.env["PATH"] = f"{bob.home}/bin:{bob.env['PATH']}"

    def write(script):
        program = bob.home / "bin/claude"
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\ncp ~/transcript '{chat.path}'\n{script}\n")
        program.chmod(0o755)

    return write


def test_run_pulls_hands_everything_over_and_captures(alice, bob, remote, agent):
    alice.link(remote)
    bob.link(remote)
    alice.chat("s1").prompt("hello")
    alice.push()
    pulled = "until ls .backstory/history/*/*/s1.* >&2; do sleep .1; done"
    agent(f'printf "%s|" "$@"; cat; {pulled}; exit 7')
    done = bob.run("run", "claude", "--help", "--cwd", "a b", stdin="typed", code=7, timeout=60)
    assert done.stdout == "--help|--cwd|a b|typed"
    bob.run("sync", "--trigger", "wait")
    assert set(bob.sessions()) == {"s1", "live"}


def test_first_launch_asks_once_and_only_on_a_terminal(bob, remote, agent):
    agent("echo started")
    assert bob.run("run", "claude").stdout == "started\n"
    assert "live" in bob.sessions()
    assert "Where should" in on_terminal(bob, "run", "claude", typed=f"{remote}\ny\n")
    assert bob.ask("status")["sync"]["remote"] == str(remote)
    assert on_terminal(bob, "run", "claude").strip() == "started"


def test_agent_starts_whatever_is_wrong_with_us(bob, agent):
    agent("echo started")
    assert bob.run("run", "claude", cwd=bob.home).stdout == "started\n"
    bob.init()
    (bob.home / ".backstory/settings.json").write_text("{")
    assert bob.run("run", "claude").stdout == "started\n"
    assert "Choose from" in bob.run("run", "clod", code=2).stderr


def test_signal_reaches_the_agent_and_the_session_is_still_captured(bob, agent):
    bob.init()
    agent("touch ~/started; exec sleep 60")
    running = bob.start("run", "claude")
    eventually((bob.home / "started").exists)
    running.send_signal(signal.SIGINT)
    running.terminate()
    assert running.wait() == 128 + signal.SIGTERM
    assert list(bob.store.glob("history/*/*/live.*"))


def test_watch_captures_as_transcripts_grow(alice):
    alice.init()
    watching = alice.start("watch", "--interval", "0.1")
    try:
        chat = alice.chat("s1").prompt("alpha plan")
        eventually(lambda: alice.found("alpha"))
        chat.answer("beta done")
        eventually(lambda: alice.found("beta"))
    finally:
        watching.send_signal(signal.SIGINT)
    assert watching.wait() == 0
