"""Gemini CLI's hooks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from backstory.agents.hooks import TIMEOUT, Obstacle, SettingsHooks


def folder(env: Mapping[str, str], home: Path) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or home, ".gemini")


def _obstacle(path: Path, settings: dict[str, Any], _ours: dict[str, int]) -> Obstacle | None:
    config = settings.get("hooksConfig")
    if isinstance(config, dict) and config.get("enabled") is False:
        return Obstacle(f"{path} turns hooks off.", "Set `hooksConfig.enabled` to true.")
    return None


HOOKS = SettingsHooks(
    file=lambda env, home: folder(env, home) / "settings.json",
    events=("SessionStart", "BeforeAgent", "AfterTool", "AfterAgent", "SessionEnd"),
    read_tools="read_file",
    obstacle=_obstacle,
    timeouts=(1000 * TIMEOUT,) * 5,  # In milliseconds.
)
