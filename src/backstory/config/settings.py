"""`settings.json`: what this user chose with `backstory setup`, or typed."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from backstory.config.home import home, made_home
from backstory.model.errors import BadSettings
from backstory.system import files


class ProjectSettings(Struct, omit_defaults=True, forbid_unknown_fields=True):
    project: str | None = None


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
    muted: list[str] = field(default_factory=list)
    projects: dict[str, ProjectSettings] = field(default_factory=dict)

    def for_checkout(self, root: Path) -> ProjectSettings:
        for path, chosen in self.projects.items():
            if Path(path).expanduser().resolve() == root:
                return chosen
        return ProjectSettings()


def path() -> Path:
    return home() / "settings.json"


def load() -> Settings:
    data = files.read(path())
    if not data.strip():
        return Settings()
    import json

    try:
        return msgspec.convert(json.loads(data), Settings, strict=False)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise BadSettings(
            f"{path()} cannot be used: {error}.",
            hint=f"Correct it. It is JSON, with the keys {', '.join(Settings.__struct_fields__)}.",
        ) from None


def save(settings: Settings) -> None:
    made_home()
    files.replace(path().resolve(), msgspec.json.format(msgspec.json.encode(settings)) + b"\n")
