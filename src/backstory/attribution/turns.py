"""Reading a session for an account of it: its turns, what was said, and what was checked."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from backstory.model import events as ev
from backstory.model.events import Event
from backstory.model.sessions import one_line
from backstory.model.writes import command_of

_ASSENT = frozenset(
    """a ahead all alright and approved b both c carry continue do fine go going good great it keep
    let lets lgtm looks next now ok okay on option perfect please proceed s sounds sure thanks that
    them y yea yeah yep yes""".split()
)
_CHECK = r"""(?x) (?: ^ | && | ; ) \s*
  (?: (?: \w+=\S* | timeout\ \w+ | time | env | npx | bunx | uvx | python[\d.]*\ -m
        | (?: uv | poetry | pdm | pipenv | hatch | bundle | pnpm | yarn )\ (?: run | exec ) ) \s+ )*
  (?: [\w.~/-]{0,80} / )?
  (?: pytest | unittest | tox | nox | mypy | pyright | ruff\ check | flake8 | pylint | jest | vitest
    | mocha | tsc | eslint | biome | playwright\ test | rspec | rubocop | phpunit | phpstan | ctest
    | golangci-lint | staticcheck | shellcheck | pre-commit\ run
    | (?: npm | pnpm | yarn | bun | deno | go | cargo | make | just | mise | task | mvnw? | gradlew?
        | dotnet | swift | mix | rake | bazel | zig ) (?: \ run | \ -\S+ )* \ (?: [\w-]+: )?
      (?: test | lint | check | typecheck | build | vet | clippy | verify | nextest ) \w*
  ) \b"""
_TRIMMINGS = r" 2>&1|^cd \S+ && "
_FILTERS = r" *\| *(?:head|tail|grep|rg|sed|tee|cat)\b[^&]*$"
_COMMON = frozenset(
    """and are class const def else false for from func function import let new nil none not null
    return self that the this true var with""".split()
)


class Check(Struct):
    """A run of tests, a linter or a build."""

    command: str
    outcome: Literal["passed", "failed", "unknown"]
    ts: datetime
    runs: int = 1
    failures: int = 0


def is_assent(prompt: str) -> bool:
    """Whether it only lets the agent go on, like "yes" or "option 2"."""
    words = re.findall(r"\w+", prompt.lower()) if len(prompt) < 60 else [prompt]
    return all(word in _ASSENT or word.isdigit() for word in words)


def turns_in(events: Iterable[Event]) -> list[list[Event]]:
    """Each but the first begins with a prompt that asks for something."""
    turns: list[list[Event]] = []
    for event in events:
        if not turns or (event.kind == ev.PROMPT and not is_assent(event.text)):
            turns.append([])
        turns[-1].append(event)
    return turns


def around(events: Sequence[Event], id_: str) -> tuple[list[Event], list[Event]]:
    """What came before an event in its turn, and what followed until the next prompt."""
    turn = next((turn for turn in turns_in(events) if any(e.id == id_ for e in turn)), [])
    at = next((at for at, event in enumerate(turn) if event.id == id_), 0)
    end = next((i for i in range(at + 1, len(turn)) if turn[i].kind == ev.PROMPT), len(turn))
    return turn[:at], turn[at + 1 : end]


def closing_answer(events: Sequence[Event]) -> Event | None:
    return next((event for event in reversed(events) if event.kind == ev.ANSWER), None)


def results_of_checks(events: Iterable[Event]) -> Iterable[tuple[str, Event]]:
    """Each run's command and result."""
    commands: dict[str, str] = {}
    for event in events:
        if event.kind == ev.CALL:
            command = re.sub(_TRIMMINGS, "", command_of(event.args)[:1000]).strip()
            if "\n" not in command and re.search(_CHECK, command):
                commands[event.id] = command
        elif event.kind == ev.RESULT and event.call in commands:
            yield commands[event.call], event


def checks_in(events: Iterable[Event]) -> list[Check]:
    """The last run of each command, in the order of those runs."""
    checks: dict[str, Check] = {}
    for command, result in results_of_checks(events):
        name = one_line(re.sub(_FILTERS, "", command), 160)
        check = Check(name, "failed" if result.failed else "passed", result.ts)
        # A pipeline reports the status of its last command only.
        if re.search(r"[|;]|&$", command):
            check.outcome = "unknown"
        check.failures = int(check.outcome == "failed")
        if earlier := checks.pop(name, None):
            check.runs, check.failures = earlier.runs + 1, earlier.failures + check.failures
        checks[name] = check
    return list(checks.values())


def terms_of(text: str) -> set[str]:
    """Words and numbers, with identifiers both whole and in their parts."""
    whole = re.findall(r"\w+", text)
    parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)
    return {w.lower() for w in whole + parts if len(w) > 2 or w.isdigit()} - _COMMON


def excerpt(text: str, terms: set[str], length: int) -> str:
    """The passages of a text that say most about `terms`, in their order, or else its start."""
    text = re.sub(r"(?m)^#+ |\*\*", "", text[: 100 * length].strip())
    if len(text) <= length:
        return re.sub(r"\n\s*\n", "\n", text)
    prose = re.sub(r"(?s)```.*?(?:```|\Z)", "\n\n", text)
    passages = [" ".join(p.split()) for p in re.split(r"\n\s*\n|\n(?=\s*(?:[-*|]|\d+\.) )", prose)]
    passages = list(filter(None, passages))
    scores = [len(terms & terms_of(passage)) for passage in passages]
    best = sorted(range(len(passages)), key=lambda at: -scores[at])
    chosen: list[int] = []
    room = length
    for at in best:
        if chosen and (len(passages[at]) > room or scores[at] * 2 < scores[best[0]]):
            break
        chosen.append(at)
        room -= len(passages[at])
    return "\n".join(one_line(passages[at], length) for at in sorted(chosen))
