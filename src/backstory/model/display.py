"""Wording that every interface shares."""

import re
from datetime import datetime

import msgspec

from backstory.model.events import Event
from backstory.model.sessions import Session

# Control characters, and the marks that reorder text on screen.
_HOSTILE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_INCIDENTAL = ("description", "timeout", "max_output_tokens", "yield_time_ms", "timeout_ms")

NO_EDITS = "No edits were recorded. Agents keep no diff of what shell commands change."
NO_ANSWER = "Nothing in this history answers that."


def inert(text: str) -> str:
    """Text that a terminal will show and not obey."""
    if text.isprintable():
        return text
    return re.sub(_HOSTILE, "\ufffd", text.replace("\r\n", "\n").removesuffix("\r"))


def stamp(moment: datetime) -> str:
    """In the reader's time zone."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def rounded(number: float) -> str:
    for unit in ("", "k", "M"):
        if number < 999.5:
            return f"{number:.1f}{unit}" if unit and number < 9.95 else f"{number:.0f}{unit}"
        number /= 1000
    return f"{number:.1f}G"


def session_facts(session: Session) -> list[str]:
    people = ", ".join(work.actor for work in session.contributors)
    return list(filter(None, [people, session.agent, session.branch, stamp(session.started)]))


def session_counts(session: Session) -> list[str]:
    tokens = f"{rounded(session.tokens.total)} tokens" if session.tokens else "tokens unknown"
    return [counted(session.prompts, "prompt"), counted(len(session.files), "file"), tokens]


def edit_name(edit: Event) -> str:
    return f"{edit.old_path} → {edit.path}" if edit.old_path else edit.path


def edit_kind(edit: Event) -> str:
    return {"add": "new", "delete": "deleted"}.get(edit.change, "")


def call_text(call: Event, brief: bool = False) -> str:
    """A tool call's arguments. `brief` leaves out those that say little about what it did."""
    if not isinstance(call.args, dict):
        return "" if call.args is None else _plain(call.args)
    args = dict(call.args)
    if brief:
        args = {
            k: v for k, v in args.items() if k not in _INCIDENTAL and v not in (False, ".")
        } or args
    if len(args) == 1:
        return _plain(*args.values())
    return "\n".join(f"{name}: {_plain(value)}" for name, value in args.items())


def call_gist(call: Event) -> str:
    """Briefly, and without the first argument's name, which says little and takes room."""
    name, _, rest = (text := call_text(call, brief=True)).partition(": ")
    return rest if isinstance(call.args, dict) and name in call.args else text


def _plain(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
