"""OpenCode through the proxy, by a last layer of settings in its environment."""

import os
from typing import Any

import msgspec

from backstory.agents.proxying import ANTHROPIC, GEMINI, OPENAI, CannotProxy, Start, at

_LAYER = "OPENCODE_CONFIG_CONTENT"
# Each provider's variable for its key, its variable for its address, and its maker's address.
_BUILT_IN = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", f"{ANTHROPIC}/v1"),
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL", OPENAI),
    "google": ("GOOGLE_GENERATIVE_AI_API_KEY", "", f"{GEMINI}/v1beta"),
}
# These sign a request's address, or build their own.
_UNMOVABLE = ("bedrock", "azure", "vertex")


def set_up(start: Start) -> None:
    from backstory.system import jsonc

    start.refuse_flags("--dir", "--attach")
    if any(word != "." and os.path.isdir(word) for word in start.arguments):
        raise CannotProxy("another folder may have other providers. Start it from there.")
    configured = _providers(start)
    addresses = {
        name: start.env.get(variable) or default
        for name, (key, variable, default) in _BUILT_IN.items()
        if start.env.get(key) and not any(at(configured, name, k) for k in ("api", "models"))
    }
    for name, provider in configured.items():
        if address := at(provider, "options", "baseURL"):
            addresses[name] = str(address)
    layer = jsonc.loads(start.env.get(_LAYER, "").encode())
    for name, address in addresses.items():
        kind = f"{name} {at(configured, name, 'npm')}"
        if "{" not in address and not any(word in kind for word in _UNMOVABLE):
            provider = layer.setdefault("provider", {}).setdefault(name, {})
            provider.setdefault("options", {})["baseURL"] = start.via(address)
    if not start.upstreams:
        raise CannotProxy("no provider has a baseURL in its settings or a key in the environment.")
    start.env[_LAYER] = msgspec.json.encode(layer).decode()


def _providers(start: Start) -> dict[str, Any]:
    """Its settings come from many places, so it is asked for the outcome."""
    import subprocess

    command = "opencode", "debug", "config"
    try:
        said = subprocess.check_output(
            command, env=start.env, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=30
        )
        return dict(at(msgspec.json.decode(said), "provider") or {})
    except (subprocess.SubprocessError, msgspec.DecodeError):
        raise CannotProxy(f"`{' '.join(command)}` failed.") from None
