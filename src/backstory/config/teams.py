"""`teams.yaml`. A mistake in it is an error, because a guess could widen what a team sees."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from backstory.config import yaml_files
from backstory.config.home import home
from backstory.model import addresses
from backstory.model.errors import BadSettings, BadUsage
from backstory.model.names import words_in
from backstory.system import files

_NAME = r"[a-z0-9][a-z0-9._-]{0,63}"
_NAME_RULE = "a team's name has up to 64 letters, digits, dots, dashes and underscores"

Where = tuple[str | int, ...]


class Entry(Struct):
    place: str
    """A path or a remote, as it was typed."""
    id: str | None = None

    @property
    def label(self) -> str:
        return addresses.label(self.place) or self.id or ""

    @property
    def is_remote(self) -> bool:
        """An address, or the path of a bare repository."""
        path = addresses.local_path(self.place)
        return path is None or (Path.home() / os.path.expanduser(path) / "objects").is_dir()


class TeamEntry(Struct):
    label: str
    kind: str = "team"
    description: str = ""
    repos: list[Entry] = field(default_factory=list)
    include: list[str] = field(default_factory=list)
    lists_nothing: bool = True


class Discovery(Struct):
    roots: list[str] = field(default_factory=lambda: ["~"])
    depth: int = 4
    ignore: list[str] = field(default_factory=lambda: ["node_modules", "dist", "build"])


class Teams(Struct):
    teams: dict[str, TeamEntry] = field(default_factory=dict)
    active: list[str] = field(default_factory=list)
    discovery: Discovery = field(default_factory=Discovery)


class _Wrong(Exception):
    def __init__(self, where: Where, problem: str) -> None:
        self.where, self.problem = where, problem


def path() -> Path:
    return home() / "teams.yaml"


def load(file: Path | None = None) -> Teams:
    file = file or path()
    try:
        return _teams(yaml_files.load(file))
    except _Wrong as wrong:
        line = _line_of(yaml_files.parse(file, files.read(file)), wrong.where)
        raise BadSettings(
            f"{file}, line {line}: {wrong.problem}.", hint="Correct that line."
        ) from None


def checked_name(text: str) -> str:
    if not re.fullmatch(_NAME, name := text.strip().lower()):
        raise BadUsage(f"{text[:70]!r} cannot be used: {_NAME_RULE}.", hint="Choose another name.")
    return name


def selection(active: list[str]) -> list[str]:
    """The variable's teams if it is set, else those given."""
    typed = os.environ.get("BACKSTORY_TEAMS") or os.environ.get("CODING_TEAMS") or ""
    return words_in(typed) or active


@contextmanager
def edited(*names: str) -> Iterator[Any]:
    """Nothing is written if the result is wrong, or if a team other than these would change."""
    before = load().teams
    with yaml_files.edited(path()) as document:
        yield document
        try:
            after = _teams(yaml_files.plain(document)).teams
        except _Wrong as wrong:
            where = ".".join(map(str, wrong.where))
            raise BadUsage(f"{where}: {wrong.problem}.", hint="Nothing was changed.") from None
        if shared := [n for n in before if n not in names and before[n] != after[n]]:
            raise BadUsage(
                f"That would also change the team {shared[0]}, through a YAML alias.",
                hint=f"Edit {path()} by hand.",
            )


def key_in(mapping: Any, name: str) -> Any:
    """The key as the person typed it, in whatever case."""
    return next((key for key in mapping if str(key).strip().lower() == name), name)


def _teams(document: Any) -> Teams:
    top, whole = _fields(document, (), "teams", "active", "discovery"), Teams()
    if "teams" in top:
        for name, (value, where) in _fields(*top["teams"]).items():
            if not re.fullmatch(_NAME, name):
                raise _Wrong(where, _NAME_RULE)
            whole.teams[name] = _team(name, value, where)
    if "active" in top:
        whole.active = words_in(*_texts(*top["active"]))
    if "discovery" in top:
        fields = _fields(*top["discovery"], "roots", "depth", "ignore", "ttlminutes")
        for name in fields.keys() & {"roots", "ignore"}:
            setattr(whole.discovery, name, _texts(*fields[name], null="~"))
        if "depth" in fields:
            if not (depth := _text(*fields["depth"])).isdecimal():
                raise _Wrong(fields["depth"][1], "the depth must be a whole number")
            whole.discovery.depth = int(depth[:3])
    return whole


def _team(name: str, value: Any, where: Where) -> TeamEntry:
    fields = _fields(value, where, "label", "kind", "description", "repos", "include")
    texts = {
        k: _text(*fields[k])
        for k in ("label", "kind", "description")
        if fields.get(k, (None,))[0] is not None
    }
    team = TeamEntry(
        texts.get("label", name), texts.get("kind", "team").lower(), texts.get("description", "")
    )
    if team.kind not in ("team", "project"):
        raise _Wrong(fields["kind"][1], "the kind must be `team` or `project`")
    team.lists_nothing = not fields.keys() & {"repos", "include"}
    if "include" in fields:
        team.include = _texts(*fields["include"])
    for item, at in _items(*fields.get("repos", (None, where))):
        if isinstance(item, dict):
            parts = {k: _text(*v) for k, v in _fields(item, at, "path", "remote", "id").items()}
            if not parts or parts.keys() >= {"path", "remote"}:
                raise _Wrong(at, "give either a path or a remote, and optionally an id")
            team.repos.append(Entry(parts.get("path") or parts.get("remote", ""), parts.get("id")))
        else:
            team.repos.append(Entry(_text(item, at)))
    return team


def _fields(value: Any, where: Where, *allowed: str) -> dict[str, tuple[Any, Where]]:
    if not isinstance(value, dict | None):
        raise _Wrong(where, "this must be `name: value` pairs")
    fields = {}
    for key, item in (value or {}).items():
        name = key.strip().lower()
        if name in fields:
            raise _Wrong((*where, key), f"`{name}` is given twice")
        if allowed and name not in allowed:
            raise _Wrong((*where, key), f"`{key}` is not one of {', '.join(allowed)}")
        fields[name] = item, (*where, key)
    return fields


def _items(value: Any, where: Where) -> list[tuple[Any, Where]]:
    if isinstance(value, list):
        return [(item, (*where, number)) for number, item in enumerate(value)]
    return [] if value is None else [(value, where)]


def _texts(value: Any, where: Where, null: str | None = None) -> list[str]:
    """YAML reads a bare `~` as nothing, which `null` stands in for."""
    return [_text(null if item is None else item, at) for item, at in _items(value, where)]


def _text(value: Any, where: Where) -> str:
    if isinstance(value, dict | list | None) or not str(value).strip() or "\0" in str(value):
        raise _Wrong(where, "this must be one piece of text")
    return str(value).strip()


def _line_of(node: Any, where: Where) -> int:
    line = 0
    for step in where:
        if isinstance(step, int):
            line, node = node.lc.item(step)[0], node[step]
        else:
            key = next(key for key in node if str(key) == step)
            line, node = node.lc.data.get(key, (line,))[0], node[key]
    return line + 1
