"""How an agent is told of our hooks. They go in the user's own settings, never the repository's.

That is the one place from which every agent finds them in a subfolder or a linked worktree.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

MOMENTS = ("session-start", "prompt", "read", "agent-complete", "session-end")
TIMEOUT = 10
"""Seconds. The hook gives up well before."""


class Obstacle(Struct, frozen=True):
    """Why the agent will not run hooks that are installed."""

    cause: str
    remedy: str


class SettingsHooks(Struct, frozen=True):
    """Entries among the user's own, in the shape that Claude Code, Codex and Gemini CLI share."""

    file: Callable[[Mapping[str, str], Path], Path]
    events: tuple[str, ...]
    """The agent's name for each of `MOMENTS`."""
    read_tools: str
    obstacle: Callable[[Path, dict[str, Any], dict[str, int]], Obstacle | None]
    """Given the file, its content, and the position of our group for each event."""
    timeouts: tuple[int, ...] = (TIMEOUT,) * len(MOMENTS)
    guard: str = ""
    """Shell code that goes before each command."""

    def groups(self, program: str, agent: str) -> dict[str, dict[str, Any]]:
        """One for each event. Codex's trust is lost if any of this changes."""
        return {
            event: ({"matcher": self.read_tools} if moment == "read" else {})
            | {
                "hooks": [
                    {
                        "type": "command",
                        "command": self.guard + command(program, agent, moment, event),
                        "timeout": timeout,
                    }
                ]
            }
            for moment, event, timeout in zip(MOMENTS, self.events, self.timeouts, strict=True)
        }


class FileHooks(Struct, frozen=True):
    """A file that is all ours."""

    folder: Callable[[Mapping[str, str], Path], Path]
    suffix: str
    text: Callable[[str], str]
    """Given the path of the program to run."""


def command(program: str, *arguments: str) -> str:
    """With the program missing, Gemini CLI would block the prompt and Copilot deny every tool."""
    import shlex

    return f"{shlex.join([program, *arguments])} 2>/dev/null || true"
