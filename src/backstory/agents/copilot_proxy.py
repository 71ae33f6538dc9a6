"""Copilot CLI through the proxy, when it uses a provider of the user's own."""

from backstory.agents.proxying import CannotProxy, Start

_BASE = "COPILOT_PROVIDER_BASE_URL"


def set_up(start: Start) -> None:
    if not (address := start.env.get(_BASE)):
        raise CannotProxy("a GitHub login takes no other address.")
    if start.env.get("COPILOT_PROVIDER_TYPE", "").lower() == "azure":
        raise CannotProxy("it builds Azure's addresses by itself.")
    start.env[_BASE] = start.via(address)
