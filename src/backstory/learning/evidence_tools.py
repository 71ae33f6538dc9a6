"""What a session's commands and edits prove: a way to run something, or a change that failed.

An insight travels even where sessions do not. So it names the kind of error and quotes no output,
and it quotes code whole or not at all: `scrub` could not find a string that was cut.
"""

import re
from collections import deque
from typing import NamedTuple

from msgspec import Struct

from backstory.learning.evidence_words import DEAD_END, HOW_TO, Finding
from backstory.model import diffs
from backstory.model.display import counted
from backstory.model.events import Event
from backstory.model.writes import bare_command

_MAX_COMMAND = 120
_MAX_HUNKS = 4000
_MAX_CODE = 100
_MAX_WAITING = 64
_MAX_TRIALS = 8
# Characters read at the start of a remark, and at each end of an output.
_REMARK_HEAD, _OUTPUT_END = 600, 2000
# A command too long to quote, which still counts as something that ran.
_SCRIPT = "(script)"
# A success further from the failure than this has too many possible causes.
_WITHIN_COMMANDS = 6

_BROWSES = frozenset(
    """ls cat head tail grep rg find fd sed awk echo cd pwd which wc tree stat file test diff nl
    sleep printf type command git gh curl jq ps""".split()
)
_SETS_UP = re.compile(
    r"(?:sudo )?(?:[\w./-]+ ){1,3}(?:install|sync|ci|generate|migrate|up|download|tidy|trust)\b"
    r"|git submodule update|chmod \+x "
)
# Errors of the surroundings, which a teammate will meet too. A failed assertion is ordinary work.
_OF_THE_SETUP = re.compile(
    r"(?i)command not found|no module named(?: '[\w.]{1,40}')?|cannot find (?:module|package)"
    r"|could not find|externally-managed"
    r"|is not (?:set|installed)|environment variable|connection refused|ECONNREFUSED|out of memory"
    r"|permission denied|unsupported|not supported|requires? [a-z]{1,12}(?= ?[>=v\d])"
    r"|certificate|no such table|build constraints|ERESOLVE|not trusted"
)
_ON_PURPOSE = re.compile(r"(?i)temporar|mutat|on purpose|deliberate|without (?:the|my) fix|debug")


class Proof(NamedTuple):
    finding: Finding
    anchor: Event
    files: list[str]


class _Failure(NamedTuple):
    command: str
    error: str


class _Trial(Struct, eq=False):
    """A small edit, and the command that failed while it was in place."""

    path: str
    removed: list[str]
    added: list[str]
    broke: str = ""
    undone_by: Event | None = None


class ToolEvidence:
    def __init__(self) -> None:
        self._commands: dict[str, str] = {}
        self._blocked: _Failure | None = None
        self._since: list[str] = []
        self._trials: deque[_Trial] = deque(maxlen=_MAX_TRIALS)
        self._is_experiment = False

    def prompted(self) -> None:
        # The person may have changed anything between turns.
        self._blocked, self._is_experiment = None, False

    def said(self, text: str) -> None:
        self._is_experiment |= bool(_ON_PURPOSE.search(text[:_REMARK_HEAD]))

    def called(self, call: Event) -> None:
        if command := bare_command(call.args):
            is_script = len(command) > _MAX_COMMAND or "\n" in command
            self._commands[call.id] = _SCRIPT if is_script else command
            if len(self._commands) > _MAX_WAITING:
                del self._commands[next(iter(self._commands))]

    def edited(self, edit: Event) -> None:
        self._blocked = None
        if len(edit.text) > _MAX_HUNKS or edit.change != "update" or self._is_experiment:
            self._trials.clear()
            return
        removed, added = _lines(edit.text, "-"), _lines(edit.text, "+")
        for trial in self._trials:
            is_inverse = (trial.path, trial.added, trial.removed) == (edit.path, removed, added)
            if trial.broke and is_inverse:
                trial.undone_by = edit
                return
        # After any other edit, a later success no longer proves what the fault was.
        for trial in [trial for trial in self._trials if trial.broke]:
            self._trials.remove(trial)
        if added:
            self._trials.append(_Trial(edit.path, removed, added))

    def returned(self, result: Event) -> Proof | None:
        command = self._commands.pop(result.call, "")
        if not command or (command.split()[0] in _BROWSES and not _SETS_UP.match(command)):
            return None
        if result.failed:
            if command != _SCRIPT:
                self._failed(command, f"{result.text[:_OUTPUT_END]}\n{result.text[-_OUTPUT_END:]}")
            return None
        # A pipeline reports the status of its last command only.
        if "|" in command or ";" in command:
            return None
        return self._dead_end(command) or self._way_to_run(command, result)

    def _failed(self, command: str, output: str) -> None:
        self._blocked, self._since = None, []
        if error := _OF_THE_SETUP.search(output):
            self._blocked = _Failure(command, error[0])
        else:
            for trial in self._trials:
                trial.broke, trial.undone_by = command, None

    def _dead_end(self, command: str) -> Proof | None:
        for trial in self._trials:
            if trial.undone_by and trial.broke == command:
                self._trials.clear()
                new = _shown(trial.added)
                change = f"Changing {_shown(trial.removed)} to" if trial.removed else "Adding"
                text = f"{change} {new} in {trial.path} made `{command}` fail, and was reverted."
                return Proof(Finding(DEAD_END, text), trial.undone_by, [trial.path])
        return None

    def _way_to_run(self, command: str, result: Event) -> Proof | None:
        if (blocked := self._blocked) is None:
            return None
        if command == blocked.command:
            is_proved = len(self._since) == 1 and _SETS_UP.match(self._since[0])
            remedy = f"Run `{self._since[0]}` first." if is_proved else ""
        elif _is_variant(blocked.command, command):
            remedy = "" if any(map(_SETS_UP.match, self._since)) else f"`{command}` works."
        else:
            self._since.append(command)
            if len(self._since) > _WITHIN_COMMANDS:
                self._blocked = None
            return None
        self._blocked = None
        text = f'`{blocked.command}` failed with "{blocked.error}". {remedy}'
        return Proof(Finding(HOW_TO, text), result, []) if remedy else None


def _is_variant(failed: str, worked: str) -> bool:
    """The same task with something added, or under another program."""
    before, after = failed.split(), worked.split()
    if _SETS_UP.match(worked) and not _SETS_UP.match(failed) and "&&" not in after:
        return False
    if {"--help", "--version", "-h", "--dry-run"} & set(after):
        return False
    return set(before) < set(after) or (len(before) > 1 and before[1:] == after[1:])


def _lines(hunks: str, sign: str) -> list[str]:
    return list(filter(None, map(str.strip, diffs.signed(hunks, sign))))


def _shown(lines: list[str]) -> str:
    code = " ".join(lines)
    return f"`{code}`" if len(code) <= _MAX_CODE else counted(len(lines), "line")
