"""Typing command lines, for the walks through Codaph's and `coding`'s workflows."""

import json
import shlex
import subprocess

from support import on_terminal


def _arguments(command):
    name, *arguments = shlex.split(command)
    assert name == "backstory"
    return arguments


def types(person, line, **options):
    """What `backstory …`, or `backstory … | FILTER`, prints on standard output."""
    command, _, rest = line.partition(" | ")
    printed = person.run(*_arguments(command), **options).stdout
    if not rest:
        return printed
    return subprocess.check_output(shlex.split(rest), input=printed, text=True)


def answers(person, line, *replies, **env):
    """What a terminal shows, with a reply for each question."""
    return on_terminal(person, *_arguments(line), typed="".join(f"{r}\n" for r in replies), **env)


def sync_log(person):
    return list(map(json.loads, (person.store / "var/sync.log").read_text().splitlines()))
