"""Codex's hooks, which it runs only once the person has trusted each one."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from backstory.agents.hooks import TIMEOUT, Obstacle, SettingsHooks
from backstory.system import files


def folder(env: Mapping[str, str], home: Path) -> Path:
    return Path(env.get("CODEX_HOME") or home / ".codex")


def config_in(top: Path) -> dict[str, Any]:
    """Raises ValueError if it is not valid TOML."""
    import tomllib

    return tomllib.loads(files.read(top / "config.toml").decode("utf-8-sig"))


def _obstacle(path: Path, settings: dict[str, Any], ours: dict[str, int]) -> Obstacle | None:
    """Codex keeps the person's answer under the hook's file, event and position."""
    try:
        answers = dict(config_in(path.parent).get("hooks", {}).get("state", {}))
    except (ValueError, TypeError, AttributeError):
        answers = {}
    for event, at in ours.items():
        name = re.sub(r"(?<=.)(?=[A-Z])", "_", event).lower()
        keys = (f"{file}:{name}:{at}:0" for file in (path, path.resolve()))
        answer: dict[str, Any] = next(filter(None, map(answers.get, keys)), {})
        current = _fingerprint(name, settings["hooks"][event][at])
        if answer.get("trusted_hash") != current or answer.get("enabled") is False:
            return Obstacle(
                "Codex skips hooks that you have not trusted.",
                "Start `codex` and trust Backstory's hooks when it asks, or under /hooks.",
            )
    return None


def _fingerprint(event: str, group: dict[str, Any]) -> str:
    """As Codex makes it. An answer about another hook that was once in this place is no trust."""
    import json
    from hashlib import sha256

    hooks = [hook | {"async": False} for hook in group["hooks"]]
    whole = group | {"event_name": event, "hooks": hooks}
    text = json.dumps(whole, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{sha256(text.encode(errors='replace')).hexdigest()}"


HOOKS = SettingsHooks(
    file=lambda env, home: folder(env, home) / "hooks.json",
    events=("SessionStart", "UserPromptSubmit", "PostToolUse", "Stop", "SessionEnd"),
    read_tools="Bash",  # It reads files with `cat` and `sed`.
    obstacle=_obstacle,
    timeouts=(*[TIMEOUT] * 4, 3),  # It allows no more at a session's end.
)
