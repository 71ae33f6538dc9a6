"""Copilot CLI's hooks."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from backstory.agents.hooks import MOMENTS, TIMEOUT, FileHooks, command

_EVENTS = ("sessionStart", "userPromptSubmitted", "postToolUse", "agentStop", "sessionEnd")


def folder(env: Mapping[str, str], home: Path) -> Path:
    return Path(env.get("COPILOT_HOME") or home / ".copilot")


def _text(program: str) -> str:
    hooks = {
        event: [
            {"type": "command", "bash": command(program, "copilot", moment), "timeoutSec": TIMEOUT}
            | ({"matcher": "view"} if moment == "read" else {})
        ]
        for moment, event in zip(MOMENTS, _EVENTS, strict=True)
    }
    return msgspec.json.format(msgspec.json.encode({"version": 1, "hooks": hooks})).decode() + "\n"


HOOKS = FileHooks(lambda env, home: folder(env, home) / "hooks", ".json", _text)
