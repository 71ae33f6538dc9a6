"""Claude Code's hooks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from backstory.agents.hooks import Obstacle, SettingsHooks


def folder(env: Mapping[str, str], home: Path) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or home / ".claude")


def _obstacle(path: Path, settings: dict[str, Any], _ours: dict[str, int]) -> Obstacle | None:
    if settings.get("disableAllHooks") is True:
        return Obstacle(f"{path} has `disableAllHooks`.", "Remove it, or use `backstory watch`.")
    return None


HOOKS = SettingsHooks(
    file=lambda env, home: folder(env, home) / "settings.json",
    events=("SessionStart", "UserPromptSubmit", "PostToolUse", "Stop", "SessionEnd"),
    read_tools="Read",
    obstacle=_obstacle,
    # Copilot CLI can run Claude Code's hooks too, beside its own.
    guard='[ "$COPILOT_CLI" = 1 ] || ',
)
