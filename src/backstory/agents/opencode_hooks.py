"""OpenCode runs no commands as hooks, so a plugin runs ours."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from backstory.agents.hooks import FileHooks
from backstory.model.names import HOOK_PROGRAM


def _folder(env: Mapping[str, str], home: Path) -> Path:
    return Path(env.get("XDG_CONFIG_HOME") or home / ".config", "opencode")


def settings_files(env: Mapping[str, str], home: Path) -> list[Path]:
    return [_folder(env, home) / name for name in ("opencode.json", "opencode.jsonc")]


def _text(program: str) -> str:
    plugin = Path(__file__).with_name("opencode_plugin.js").read_text()
    return plugin.replace(f'"{HOOK_PROGRAM}"', msgspec.json.encode(program).decode())


HOOKS = FileHooks(lambda env, home: _folder(env, home) / "plugins", ".js", _text)
