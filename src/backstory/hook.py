"""What agents and git run: `AGENT MOMENT [EVENT]`, with the agent's JSON on standard input.

It always exits with 0, and soon. It queues slow work for the worker, and asks the worker what the
agent should be told. Only if there is no answer does it load a library.
"""

import _thread
import os
import sys
import time

from backstory.system import git_dirs, triggers, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

GIT = "git"
QUEUING = ("session-start", "agent-complete", "session-end", "post-commit", "pre-push")
TELLING = ("session-start", "prompt", "read")

# Queuing gets longest, since on a busy machine giving up would leave a turn uncaptured.
_MOST_SECONDS, _TELLING_SECONDS, _PATIENCE = 9.0, 3.0, 0.5
_MAX_INPUT, _MAX_TEXT = 32 * 2**20, 100_000


def main(arguments: list[str]) -> "NoReturn":
    _give_up_after(_MOST_SECONDS, lambda: None)
    try:
        _fire(*arguments)
    finally:
        os._exit(0)


def _give_up_after(seconds: float, last_step: "Callable[[], None]") -> None:
    """In a thread, because a signal's handler would have to wait for a library that is blocked."""

    def give_up() -> None:
        time.sleep(seconds)
        try:
            last_step()
        finally:
            os._exit(0)

    _thread.start_new_thread(give_up, ())


def _fire(agent: str, moment: str, event: str = "") -> None:
    import json

    payload = {} if agent == GIT else json.loads(_input())
    call = _call(payload) | {"agent": agent, "moment": moment}
    found = git_dirs.repository_around(call["cwd"])
    if not (writer := found and git_dirs.writer_of(found[1])):
        return
    state = f"{wire.home()}/stores/{writer}"
    with open(f"{state}/binding.json", "rb") as file:
        binding = json.load(file)
    if not binding["auto_sync"]:
        return

    def finish(failure: str) -> None:
        wire.wake(wire.TRIGGERED if moment in QUEUING else None, warm=call["cwd"])
        _note_fired(state, agent, moment, failure)

    try:
        if moment in QUEUING:
            # A turn's end names the one session to read. Any other moment looks at them all.
            session = call["session"] if moment != "session-start" else ""
            triggers.add(state, moment, hook=agent, session=session, path=call["path"])
        if moment in TELLING:
            _give_up_after(_TELLING_SECONDS, lambda: finish("TimeoutError"))
            _tell(_context(call), event)
    except Exception as error:
        finish(type(error).__name__)
    else:
        finish("")


def _tell(text: str, event: str) -> None:
    import json

    reply: dict[str, object] = {"additionalContext": text}
    if event:
        reply = {"hookSpecificOutput": {"hookEventName": event, **reply}}
    if text:
        print(json.dumps(reply), flush=True)


def _input() -> str:
    return sys.stdin.buffer.read(_MAX_INPUT).decode("utf-8-sig", "replace")


def _call(payload: "dict[str, Any]") -> "dict[str, Any]":
    """The same facts, however the agent spells them."""

    def text(source: "dict[str, Any]", *names: str) -> str:
        found = (source.get(name) for name in names)
        return next((value[:_MAX_TEXT] for value in found if isinstance(value, str)), "")

    tool = payload.get("tool_input") or payload.get("toolArgs")
    tool = tool if isinstance(tool, dict) else {}
    return {
        "cwd": os.path.abspath(text(payload, "cwd")),
        "session": text(payload, "session_id", "sessionId")[:200],
        "subagent": text(payload, "agent_id")[:200],
        "path": text(payload, "transcript_path", "transcriptPath"),
        "source": text(payload, "source"),
        "prompt": text(payload, "prompt").encode(errors="replace").decode(),
        "file": text(tool, "file_path", "filePath", "absolute_path", "path"),
        "command": text(tool, "command"),
    }


def _context(call: "dict[str, Any]") -> str:
    request = {"hook": call, "env": wire.environment(), "until": time.time() + _PATIENCE}
    if wire.worker_allowed() and (reply := wire.call(request, _PATIENCE)):
        return str(reply["text"])
    import gc

    gc.disable()  # The process is about to end.
    # msgspec does without this one, which with `inspect` is a tenth of the time.
    sys.modules["typing_extensions"] = None  # type: ignore[assignment]
    from backstory.services import injecting

    context = injecting.context(call, by_meaning=False)
    context.delivered()
    return context.text


def _note_fired(state: str, agent: str, moment: str, failure: str) -> None:
    """For `doctor`."""
    os.makedirs(f"{state}/fired", exist_ok=True)
    with open(f"{state}/fired/{agent}.{moment}", "w") as file:
        file.write(failure)
