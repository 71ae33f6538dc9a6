"""The tests, linters and builds that an agent ran, and how they went."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct

from backstory.model import events as ev
from backstory.model.events import Event
from backstory.model.sessions import one_line
from backstory.model.writes import bare_command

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
_FILTERS = r" *\| *(?:head|tail|grep|rg|sed|tee|cat)\b[^&]*$"


class Check(Struct):
    """A run of tests, a linter or a build."""

    command: str
    outcome: Literal["passed", "failed", "unknown"]
    ts: datetime
    runs: int = 1
    failures: int = 0


def results_of_checks(events: Iterable[Event]) -> Iterable[tuple[str, Event]]:
    """Each run's command and result."""
    commands: dict[str, str] = {}
    for event in events:
        if event.kind == ev.CALL:
            command = bare_command(event.args)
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
