"""Codex through the proxy, by overriding its provider's address on the command line."""

import re
from pathlib import Path
from typing import Any

from backstory.agents import codex_hooks
from backstory.agents.proxying import OPENAI, CannotProxy, Start, at, json_in

_CHOICE = r"(?:-c=?|--config=)?\s*(?:model_provider|openai_base_url|profile)[\w.-]*\s*="


def set_up(start: Start) -> None:
    start.refuse_flags("-p", "--profile", "--oss", "--remote", "--cloud", "--ignore-user-config")
    folder = codex_hooks.folder(start.env, start.home)
    layers = [_settings(top) for top in (folder, Path("/etc/codex"))]

    def setting(*keys: str) -> Any:
        return next(filter(None, (at(layer, *keys) for layer in layers)), None)

    if setting("profile") or any(re.match(_CHOICE, word) for word in start.arguments):
        raise CannotProxy("a profile or an argument may choose another provider.")
    provider = str(setting("model_provider") or "openai")
    if provider == "openai":
        key, address = "openai_base_url", setting("openai_base_url")
        login = json_in(folder / "auth.json")
        if not address and (at(login, "tokens") or not at(login, "OPENAI_API_KEY")):
            raise CannotProxy("it is not logged in with an API key.")
        if not address and start.env.get("OPENAI_BASE_URL"):
            raise CannotProxy("only some of its versions obey OPENAI_BASE_URL.")
        address = address or OPENAI
    else:
        key = f"model_providers.{provider}.base_url"
        address = setting("model_providers", provider, "base_url")
        if not address or "." in provider:
            raise CannotProxy(f"the address of its provider {provider!r} cannot be replaced.")
    start.arguments[:0] = "-c", f'{key}="{start.via(str(address))}"'


def _settings(top: Path) -> dict[str, Any]:
    try:
        return codex_hooks.config_in(top)
    except ValueError:
        raise CannotProxy(f"{top}/config.toml is not valid TOML.") from None
