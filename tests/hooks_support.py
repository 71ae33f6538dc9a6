"""Firing hooks as Claude Code would, with the commands in its settings."""

import json
import subprocess
import time
from pathlib import Path

from backstory.system import triggers

EVENTS = {
    "start": "SessionStart",
    "prompt": "UserPromptSubmit",
    "read": "PostToolUse",
    "stop": "Stop",
    "end": "SessionEnd",
}


def command(person, moment):
    settings = json.loads((person.home / ".claude/settings.json").read_text())
    return settings["hooks"][EVENTS[moment]][-1]["hooks"][0]["command"]


def fire(person, moment, session="now", cwd=None, stdin=None, **facts):
    """Returns what the agent is told."""
    payload = {"session_id": session, "cwd": str(cwd or person.repo), **facts}
    done = subprocess.run(
        ["sh", "-c", command(person, moment)],
        input=json.dumps(payload).encode() if stdin is None else stdin,
        cwd=person.repo,
        env=person.env,
        capture_output=True,
        timeout=60,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    if not done.stdout:
        return ""
    reply = json.loads(done.stdout)["hookSpecificOutput"]
    assert reply["hookEventName"] == EVENTS[moment]
    return reply["additionalContext"]


def end_turn(person, chat):
    assert fire(person, "stop", chat.id, transcript_path=str(chat.path)) == ""


def queued(person):
    return list(person.state.glob("pending/*"))


def queued_names(person):
    return sorted(facts["name"] for facts in triggers.waiting(person.state).values())


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def processes(person):
    """The command line of everything that runs with this person's home."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if f"HOME={person.home}".encode() in (process / "environ").read_bytes().split(b"\0"):
                found.append((process / "cmdline").read_text().replace("\0", " "))
        except OSError:
            continue
    return [command for command in found if "backstory" in command]
