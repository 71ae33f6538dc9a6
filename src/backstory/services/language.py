"""Calling the language model that this user set up, within the daily cap.

There is none unless the settings name one. A key in the environment is not consent.
"""

import os
from datetime import date
from urllib.parse import urlsplit

from backstory.config import keys, redaction, settings
from backstory.config.home import made_home
from backstory.config.settings import LanguageModel
from backstory.model.errors import BadUsage, ModelUnavailable
from backstory.services.project import Project
from backstory.services.usage import metering
from backstory.system import files, llm
from backstory.system.locks import Lock

_ANTHROPIC = "api.anthropic.com"


def is_local(model: LanguageModel) -> bool:
    return _host(model.url) in ("localhost", "127.0.0.1", "::1")


def _host(url: str) -> str | None:
    """None unless it is an http(s) address with no credentials or query."""
    try:
        parts = urlsplit(url)
        plain = parts.port != 0 and "@" not in parts.netloc and not parts.query
    except ValueError:
        return None
    return parts.hostname if plain and parts.scheme in ("http", "https") else None


def configure(
    url: str | None,
    model: str | None,
    api: str | None,
    key: str | None,
    key_variable: str | None,
    daily_tokens: int | None,
    learn: bool | None,
) -> None:
    """Change what is given. `off` as the address removes the model and its key."""
    chosen = settings.load()
    old = chosen.llm
    if url == "off":
        if old:
            keys.save(old.url, None)
        chosen.llm = None
        settings.save(chosen)
        return
    url, model = (
        (url or (old.url if old else "")).strip().rstrip("/"),
        model or (old.model if old else ""),
    )
    if not _host(url) or not model:
        raise BadUsage(
            "A language model needs --llm-model, and --llm-url: an http(s) address with no key.",
            hint="For example: --llm-url http://localhost:11434/v1 --llm-model qwen3",
        )
    # Whatever was said about keys was said for one address.
    new = old if old and old.url == url else LanguageModel(url, model)
    new.model, new.key_variable = model, key_variable or (None if key else new.key_variable)
    if api or _host(url) == _ANTHROPIC:
        new.api = "openai" if api == "openai" else "anthropic"
    if old and old is not new:
        new.daily_tokens = old.daily_tokens
        keys.save(old.url, None)
    if daily_tokens is not None:
        new.daily_tokens = daily_tokens
    if learn is not None:
        new.learn = learn
    if key is not None:
        keys.save(url, key.strip())
    chosen.llm = new
    settings.save(chosen)


def complete(
    project: Project, model: LanguageModel, system: str, user: str, max_tokens: int
) -> str:
    """The call counts towards the usage of `project`."""
    if not _host(model.url):
        raise ModelUnavailable("The model's address is not an http(s) URL.", "Set --llm-url again.")
    key = os.environ.get(model.key_variable) if model.key_variable else keys.key_for(model.url)
    if key and not (key.isascii() and key.isprintable()):
        raise ModelUnavailable("The model's key holds characters that no key has.", "Set it again.")
    if key and model.url.startswith("http:") and not is_local(model):
        raise ModelUnavailable(f"The key would go to {model.url} unencrypted.", "Use https.")
    user = redaction.redactor().text(user)
    # Set aside first, so that calls at the same time cannot pass the cap together.
    reserved = len((system + user).encode()) // 3 + max_tokens
    _spend(reserved, model.daily_tokens)
    try:
        reply = llm.complete(
            llm.Endpoint(model.url, model.model, model.api, key, is_local(model)),
            system,
            user,
            max_tokens,
        )
    except ModelUnavailable:
        _spend(-reserved)
        raise
    if reply.used.tokens:
        _spend(reply.used.tokens.total - reserved)
    metering.record_own(project, reply.used)
    return reply.text


def spent_today() -> int:
    return int(files.read(made_home() / "tokens" / date.today().isoformat()) or 0)


def _spend(tokens: int, cap: int | None = None) -> None:
    with Lock(made_home() / "tokens.lock").held():
        total = max(0, spent_today() + tokens)
        if cap is not None and total > cap:
            raise ModelUnavailable(
                f"That would pass today's cap of {cap:,} tokens.",
                hint="Raise it with `backstory setup --llm-daily-tokens N`.",
            )
        files.replace(made_home() / "tokens" / date.today().isoformat(), str(total).encode())
