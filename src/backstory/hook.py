"""What agents and git run: `AGENT MOMENT [EVENT]`, with the agent's JSON on standard input.

It always exits with 0, and soon. It queues slow work for the worker, and asks the worker what the
agent should be told. Only if there is no answer does it load a library.
"""

import _json
import _thread
import os
import sys
import time

from backstory.system import git_dirs, triggers, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import IO, Any, NoReturn

GIT = "git"
_ENDING = ("agent-complete", "session-end")
_QUEUING = ("session-start", *_ENDING, "post-commit", "pre-push")
_TELLING = ("session-start", "prompt", "read")

# Queuing gets longest, since on a busy machine giving up would leave a turn uncaptured.
_MOST_SECONDS, _TELLING_SECONDS, _PATIENCE = 9.0, 3.0, 0.5
_LONG_TURN = 20 * 60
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
    payload = {} if agent == GIT else _parsed(sys.stdin.buffer)
    call = _call(payload) | {"moment": moment}
    # A turn's end names the one session to read. Any other moment looks at them all.
    session = call["session"] if moment in _ENDING else ""
    # An agent that has gone down into a submodule is still in its session of the outer repository.
    if not (states := _states_around(call["cwd"], outer_too=bool(session))):
        return

    trigger = moment if moment in _QUEUING else ""
    if not trigger and call["session"] and _is_overdue(states[0]):
        trigger, session = "agent-complete", call["session"]

    def finish(failure: str) -> None:
        wire.wake(wire.TRIGGERED if trigger else None, warm=call["cwd"])
        _note_fired(states[0], agent, moment, failure)

    try:
        for state in states if trigger else ():
            triggers.add(state, trigger, hook=agent, session=session, path=call["path"])
        if moment in _TELLING:
            _give_up_after(_TELLING_SECONDS, lambda: finish("TimeoutError"))
            _tell(_context(call), event)
    except Exception as error:
        finish(type(error).__name__)
    else:
        finish("")


def _states_around(folder: str, outer_too: bool) -> list[str]:
    """Our own folder for each repository where hooks act."""
    if (found := git_dirs.repository_around(folder)) is None:
        return []
    top, git_dir, _ = found
    outer = _states_around(os.path.dirname(top), True) if outer_too and top != "/" else []
    state = f"{wire.home()}/stores/{git_dirs.writer_of(git_dir)}"
    if not os.path.exists(path := f"{state}/binding.json"):
        return outer
    with open(path, "rb") as file:
        binding = _parsed(file)
    acts = binding["auto_sync"] and not git_dirs.is_copy(git_dir, of=binding["git_dir"])
    return [state, *outer] if acts else outer


def _is_overdue(state: str) -> bool:
    """A turn can run for hours, so activity alone brings a capture now and then."""
    mark = f"{state}/active"
    overdue = os.path.exists(mark) and abs(time.time() - os.path.getmtime(mark)) > _LONG_TURN
    if overdue or not os.path.exists(mark):
        open(mark, "w").close()
    return overdue


def _tell(text: str, event: str) -> None:
    fields = f'"additionalContext": {_json.encode_basestring_ascii(text)}'
    if event:
        fields = f'"hookSpecificOutput": {{"hookEventName": "{event}", {fields}}}'
    if text:
        print(f"{{{fields}}}", flush=True)


class _Decoder:
    """What `json` gives its scanner. `json` itself loads `re`, which takes as long as Python."""

    strict, object_hook, object_pairs_hook = False, None, None
    parse_int, parse_float, parse_constant = int, float, float


def _parsed(file: "IO[bytes]") -> "Any":
    text = file.read(_MAX_INPUT).decode("utf-8-sig", "replace").lstrip()
    return _json.make_scanner(_Decoder)(text, 0)[0]  # type: ignore[arg-type]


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
    request = {"hook": call, "environ": dict(os.environ), "until": time.time() + _PATIENCE}
    if wire.worker_allowed() and (reply := wire.call(request, _PATIENCE)):
        return str(reply["text"])
    import gc

    gc.disable()  # The process is about to end.
    # msgspec does without this one, which with `inspect` is a tenth of the time.
    sys.modules["typing_extensions"] = None  # type: ignore[assignment]
    from backstory.services.recalling import injecting

    context = injecting.context(call, by_meaning=False)
    context.delivered()
    return context.text


def _note_fired(state: str, agent: str, moment: str, failure: str) -> None:
    """For `doctor`."""
    os.makedirs(f"{state}/fired", exist_ok=True)
    with open(f"{state}/fired/{agent}.{moment}", "w") as file:
        file.write(failure)
