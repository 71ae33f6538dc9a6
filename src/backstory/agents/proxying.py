"""What an agent's module is given, to send one run's model calls through the proxy.

It changes only the run's environment and arguments. Where it cannot be sure which address the
agent would have called, it gives up: a key must not reach any other.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from backstory.model.errors import BackstoryError
from backstory.system import files

ANTHROPIC = "https://api.anthropic.com"
OPENAI = "https://api.openai.com/v1"
GEMINI = "https://generativelanguage.googleapis.com"


class CannotProxy(BackstoryError):
    """The message follows "It runs without the proxy:"."""


class Start:
    def __init__(
        self, proxy: str, arguments: Sequence[str], env: Mapping[str, str], home: Path, cwd: Path
    ) -> None:
        self.arguments, self.env = list(arguments), dict(env)
        self.home, self.cwd = home, cwd
        self.upstreams: dict[str, str] = {}
        self._proxy = proxy

    def via(self, address: str) -> str:
        """The base URL that leads through the proxy to `address`."""
        name = f"to{len(self.upstreams) + 1}"
        self.upstreams[name] = address
        return f"{self._proxy}/{name}"

    def refuse_flags(self, *flags: str) -> None:
        for word in self.arguments:
            name = word.partition("=")[0] if word.startswith("--") else word[:2]
            if name in flags:
                raise CannotProxy(f"{name} may choose another provider.")

    def folders(self) -> list[Path]:
        """Those where a project's own settings may be."""
        return [folder for folder in (self.cwd, *self.cwd.parents) if folder != self.home]


def is_on(value: object) -> bool:
    return str(value or "").strip().lower() not in ("", "0", "false", "no", "off")


def json_in(path: Path) -> Any:
    from backstory.system import jsonc

    try:
        return jsonc.loads(files.read(path))
    except (ValueError, RecursionError):
        raise CannotProxy(f"{path} is not valid JSON.") from None


def at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
