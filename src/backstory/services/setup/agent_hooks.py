"""Adding our hooks to an agent's settings, and taking them out."""

import os
import shlex
from itertools import compress
from pathlib import Path
from typing import Any

from backstory.agents.base import Json, Reader, mapping, string
from backstory.agents.hooks import FileHooks, Obstacle, SettingsHooks
from backstory.config import installed
from backstory.config.installed import Installed
from backstory.model.errors import BadSettings
from backstory.model.names import HOOK_PROGRAM
from backstory.system import files, jsonc

_MAX_BYTES = 2**22


def file_of(agent: type[Reader]) -> Path:
    hooks, places = agent.hooks, (os.environ, Path.home())
    assert hooks
    if isinstance(hooks, FileHooks):
        return (hooks.folder(*places) / installed.file_name(hooks.suffix)).absolute()
    return hooks.file(*places).absolute()


def install(agent: type[Reader], record: Installed) -> None:
    """Raises BadSettings or OSError, having changed nothing."""
    path = file_of(agent)
    after = _with_ours(agent, path)
    if str(path) not in record.agents and _is_shared(agent):
        hooks = _settings(path).get("hooks")
        empty = ["hooks"] if hooks == {} else [k for k, v in (hooks or {}).items() if v == []]
        record.empty[str(path)] = empty
    record.write(path, after)
    record.agents[str(path)] = agent.name


def is_installed(agent: type[Reader]) -> bool:
    hooks, path = agent.hooks, file_of(agent)
    if isinstance(hooks, SettingsHooks):
        return not _missing(agent.name, hooks, _settings(path))
    return _with_ours(agent, path) == files.read(path)


def obstacle(agent: type[Reader]) -> Obstacle | None:
    hooks, path = agent.hooks, file_of(agent)
    if not isinstance(hooks, SettingsHooks):
        return None
    settings, ours = _settings(path), hooks.groups(str(installed.program()), agent.name)
    places = {event: settings["hooks"][event].index(group) for event, group in ours.items()}
    return hooks.obstacle(path, settings, places)


def uninstall(agent: type[Reader], path: Path, record: Installed) -> bool:
    before = files.read(path)
    found = HOOK_PROGRAM.encode() in before
    if found and _is_shared(agent):
        rest = _without_ours(settings := _settings(path), record.empty.get(str(path), []))
        found = rest != settings
        after = jsonc.updated(before, rest)
        if after.strip() == b"{}" and str(path) in record.made:
            record.remove(path)
        elif found:
            record.write(path, after)
    elif found:
        record.remove(path)
    record.agents.pop(str(path), None)
    record.empty.pop(str(path), None)
    return found


def _is_shared(agent: type[Reader]) -> bool:
    return isinstance(agent.hooks, SettingsHooks)


def _with_ours(agent: type[Reader], path: Path) -> bytes:
    hooks = agent.hooks
    if isinstance(hooks, FileHooks):
        return hooks.text(str(installed.program())).encode()
    assert hooks
    settings = _settings(path)
    # Ours go last, and stay where they are: Codex trusts a hook by its position.
    for event, group in _missing(agent.name, hooks, settings).items():
        events = settings.setdefault("hooks", {})
        events[event] = [*_others(events.get(event, [])), group]
    return jsonc.updated(files.read(path), settings)


def _missing(agent: str, hooks: SettingsHooks, settings: Json) -> dict[str, Json]:
    there, ours = settings.get("hooks", {}), hooks.groups(str(installed.program()), agent)
    return {event: group for event, group in ours.items() if group not in there.get(event, [])}


def _without_ours(settings: Json, keep_empty: list[str]) -> Json:
    hooks = {
        event: _others(groups) if isinstance(groups, list) else groups
        for event, groups in settings.get("hooks", {}).items()
    }
    before = settings.get("hooks", {})
    hooks = {e: left for e, left in hooks.items() if left or left == before[e] or e in keep_empty}
    if hooks == before:
        return settings
    if hooks or "hooks" in keep_empty:
        return settings | {"hooks": hooks}
    return {key: value for key, value in settings.items() if key != "hooks"}


def _others(groups: list[Any]) -> list[Any]:
    """The person may have put hooks of their own in one of our groups."""
    kept, programs = [], [f"{shlex.quote(path)} " for path in installed.load().programs]
    for group in groups:
        hooks = group.get("hooks") if isinstance(group, dict) else None
        hooks = hooks if isinstance(hooks, list) else []
        commands = (string(mapping(hook).get("command")) for hook in hooks)
        theirs = list(compress(hooks, (not any(p in c for p in programs) for c in commands)))
        if theirs == hooks:
            kept.append(group)
        elif theirs:
            kept.append(group | {"hooks": theirs})
    return kept


def _settings(path: Path) -> Json:
    try:
        if files.size_of(path) > _MAX_BYTES:
            raise ValueError(f"it is over {_MAX_BYTES >> 20} MiB")
        (data := files.read(path)).decode()  # The agents read nothing but UTF-8.
        value = jsonc.loads(data)
        hooks = value.get("hooks", {}) if isinstance(value, dict) else None
        if not isinstance(hooks, dict):
            raise ValueError("it, or its `hooks`, is not an object")
        for event, groups in hooks.items():
            if event[:1].isupper() and not isinstance(groups, list):
                raise ValueError(f"`hooks.{event[:40]}` is not a list")
    except (ValueError, RecursionError) as error:
        raise BadSettings(
            f"{path} was left alone, because it cannot be read: {error}.",
            hint="Correct it, then run the command again.",
        ) from None
    return dict(value)
