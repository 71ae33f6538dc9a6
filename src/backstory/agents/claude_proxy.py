"""Claude Code through the proxy. The `env` in its settings outranks the real environment."""

from pathlib import Path

import msgspec

from backstory.agents import claude_hooks
from backstory.agents.proxying import ANTHROPIC, CannotProxy, Start, at, is_on, json_in

_BASE = "ANTHROPIC_BASE_URL"
_CLOUDS = "BEDROCK VERTEX FOUNDRY MANTLE GATEWAY ANTHROPIC_AWS ANTHROPIC_GOOGLE_CLOUD".split()
_OBSTACLES = (*(f"CLAUDE_CODE_USE_{name}" for name in _CLOUDS), "CLAUDE_CODE_CLIENT_CERT")
_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")


def set_up(start: Start) -> None:
    folder = claude_hooks.folder(start.env, start.home)
    others = [p for top in start.folders() for p in top.glob(".claude/settings*.json")]
    others += (Path(top, "managed-settings.json") for top in _MANAGED)
    state = (folder if start.env.get("CLAUDE_CONFIG_DIR") else start.home) / ".claude.json"
    own = _variables(state) | _variables(folder / "settings.json")
    variables = start.env | own
    for path in others:
        # Claude Code asks before it trusts a project's address, and we must not answer for it.
        if _BASE in (theirs := _variables(path)):
            raise CannotProxy(f"{path} sets {_BASE}.")
        variables |= theirs
    if obstacle := next((name for name in _OBSTACLES if is_on(variables.get(name))), None):
        raise CannotProxy(f"{obstacle} is set.")
    start.refuse_flags("--settings", "--setting-sources")
    start.env[_BASE] = url = start.via(variables.get(_BASE) or ANTHROPIC)
    if _BASE in own:
        start.arguments[:0] = "--settings", msgspec.json.encode({"env": {_BASE: url}}).decode()


def _variables(path: Path) -> dict[str, str]:
    found = at(json_in(path), "env")
    return {name: str(value) for name, value in found.items()} if isinstance(found, dict) else {}
