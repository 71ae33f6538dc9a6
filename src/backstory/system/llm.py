"""The one client for language models: any OpenAI-compatible endpoint, or Anthropic's."""

from typing import Any, NamedTuple
from urllib.parse import urlsplit

from backstory.model.errors import ModelUnavailable
from backstory.model.usage.replies import Measured, measure

_TIMEOUT = 120


class Endpoint(NamedTuple):
    url: str
    model: str
    api: str
    key: str | None
    is_local: bool


class Reply(NamedTuple):
    text: str
    used: Measured


def complete(endpoint: Endpoint, system: str, user: str, max_tokens: int) -> Reply:
    import httpx

    base, anthropic = endpoint.url.rstrip("/"), endpoint.api == "anthropic"
    body: dict[str, Any] = {
        "model": endpoint.model,
        "messages": [{"role": "user", "content": user}],
    }
    if anthropic:
        url = f"{base.removesuffix('/v1')}/v1/messages"
        headers = {"anthropic-version": "2023-06-01", "x-api-key": endpoint.key or ""}
        body |= {"system": system, "max_tokens": max_tokens}
    else:
        url = f"{base}/chat/completions"
        headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
        body["messages"].insert(0, {"role": "system", "content": system})
        # OpenAI's reasoning models refuse the older name, which other servers still need.
        newer = (urlsplit(url).hostname or "").endswith((".openai.com", ".azure.com"))
        body["max_completion_tokens" if newer else "max_tokens"] = max_tokens
    hint = "Check the model with `backstory setup`."
    try:
        # No redirect is followed, so the key goes only to the address that it was set for.
        # Naming a transport turns off the environment's proxies, which are not on this machine.
        transport = httpx.HTTPTransport() if endpoint.is_local else None
        with httpx.Client(transport=transport, timeout=_TIMEOUT) as client:
            response = client.post(url, json=body, headers=headers)
    except (httpx.HTTPError, httpx.InvalidURL, ImportError, ValueError) as error:
        raise ModelUnavailable(
            f"{base} cannot be reached ({type(error).__name__}).", hint
        ) from None
    if response.status_code != 200:
        said = response.text.replace(endpoint.key or "\0", "[key]")[:200]
        raise ModelUnavailable(f"{base} answered {response.status_code}: {said}", hint)
    try:
        reply = response.json()
        if anthropic:
            text = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
        else:
            text = reply["choices"][0]["message"]["content"] or ""
        used = measure(response.content)
        used.model = used.model or endpoint.model
        return Reply(text.encode(errors="replace").decode().strip(), used)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ModelUnavailable(
            f"{base} did not answer as the {endpoint.api} API does.", hint
        ) from None
