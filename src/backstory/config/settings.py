"""`settings.json`: what this user chose with `backstory setup`, or typed."""

import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from backstory.config.bindings import Binding
from backstory.config.home import home, made_home
from backstory.model.errors import BadSettings
from backstory.model.usage.prices import Rates
from backstory.system import files


class Automation(Struct, forbid_unknown_fields=True, rename="camel"):
    """The keys are spelt as in Codaph's settings."""

    enabled: bool = True
    session_start: bool = True
    agent_complete: bool = True
    git_post_commit: bool = True
    git_pre_push: bool = True
    inject_knowledge: bool = True
    auto_pull_on_sync: bool = True
    auto_warm_tui_on_open: bool = True
    remote_pull_cooldown_sec: Annotated[int, Meta(ge=0)] = 600


class ProjectSettings(Struct, omit_defaults=True, forbid_unknown_fields=True):
    project: str | None = None
    automation: Automation | None = field(default=None, name="syncAutomation")


class LanguageModel(Struct, omit_defaults=True, forbid_unknown_fields=True):
    url: str
    model: str
    api: Literal["openai", "anthropic"] = "openai"
    key_variable: str | None = None
    daily_tokens: Annotated[int, Meta(ge=0)] = 200_000
    learn: bool = False
    """Whether the worker sends it finished sessions, to draw insights from."""


class Settings(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A misspelt key is refused: ignoring `redcat` would let a secret through."""

    actor: str | None = None
    redact: list[str] = field(default_factory=list)
    tool_output_limit: Annotated[int, Meta(ge=0)] = 16_000
    embedding_model: str = "Xenova/all-MiniLM-L6-v2"
    llm: LanguageModel | None = None
    mubit_endpoint: str | None = None
    """What `init` offers. It links nothing by itself."""
    mubit_run_scope: Literal["project", "session"] = "project"
    muted: list[str] = field(default_factory=list)
    prices: dict[str, Rates] = field(default_factory=dict)
    projects: dict[str, ProjectSettings] = field(default_factory=dict)

    def for_checkout(self, root: Path) -> ProjectSettings:
        return self.projects.get(self._key(root)) or ProjectSettings()

    def editable(self, root: Path) -> ProjectSettings:
        return self.projects.setdefault(self._key(root), ProjectSettings())

    def switches(self, binding: Binding) -> Automation:
        """A checkout that has moved keeps those of its former place."""
        places = (binding.root, *(r for r in binding.other_roots if not os.path.exists(r)))
        found = (self.for_checkout(Path(root)).automation for root in places)
        return next(filter(None, found), Automation())

    def automation(self, binding: Binding) -> Automation:
        """What is in force."""
        chosen = self.switches(binding)
        enabled = chosen.enabled and binding.auto_sync
        return msgspec.structs.replace(
            chosen, enabled=enabled, inject_knowledge=enabled and chosen.inject_knowledge
        )

    def _key(self, root: Path) -> str:
        """As the person spelt it."""
        keys = (key for key in self.projects if Path(key).expanduser().resolve() == root)
        return next(keys, str(root))


def path() -> Path:
    return home() / "settings.json"


def load() -> Settings:
    data = files.read(path())
    if not data.strip():
        return Settings()
    from backstory.system import jsonc

    try:
        return msgspec.convert(jsonc.loads(data), Settings, strict=False)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise BadSettings(
            f"{path()} cannot be used: {error}.",
            hint=f"Correct it. It is JSON, with the keys {', '.join(Settings.__struct_fields__)}.",
        ) from None


def save(settings: Settings) -> None:
    from backstory.system import jsonc

    made_home()
    files.replace(
        path().resolve(), jsonc.updated(files.read(path()), msgspec.to_builtins(settings))
    )
