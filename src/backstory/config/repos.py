"""`repos.yaml`: where this user said that each checkout's history goes."""

import os
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from backstory.config import yaml_files
from backstory.config.bindings import Binding
from backstory.config.home import home
from backstory.model import addresses
from backstory.model.errors import BadSettings

RunScope = Literal["project", "session"]


class Service(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A Mubit service or a hub."""

    endpoint: str
    run_scope: RunScope = "project"
    auto_push: bool = False


class Answer(Struct, omit_defaults=True, forbid_unknown_fields=True):
    remote: str | None = None
    skip: bool = False
    vouched: bool = False
    """The person said that the remote is private, where a request could not tell."""
    auto_push: bool = False
    """The person said that this remote may be pushed to without asking."""
    mubit: Service | None = None
    writer: str | None = None
    """Ties the answer to the checkout, so that it follows a move and no successor inherits it."""


def path() -> Path:
    return home() / "repos.yaml"


def answer_for(binding: Binding) -> Answer | None:
    answers = _answers(yaml_files.load(path()))
    if not (key := _key(answers, binding)):
        return None
    if (answer := answers[key]).skip:
        answer.remote = answer.mubit = None
    answer.remote = resolved(answer.remote, Path(binding.root)) if answer.remote else None
    if answer.mubit:
        answer.mubit.endpoint = addresses.endpoint(answer.mubit.endpoint)
    return answer


def resolved(address: str, base: Path) -> str:
    """A checked address, absolute if it is a path."""
    local = addresses.local_path(address := addresses.checked(address))
    return address if local is None else os.path.abspath(base / os.path.expanduser(local))


def remember(binding: Binding, answer: Answer | None) -> None:
    old = _key(_answers(yaml_files.load(path())), binding)
    if answer is None and not old:
        return
    with yaml_files.edited(path()) as document:
        repos = document["repos"] = document.get("repos") or {}
        free = binding.root not in repos or old == binding.root
        key = binding.root if free else f"{binding.root} ({binding.writer[:8]})"
        if old and (answer is None or old != key):
            del repos[old]
        if answer:
            answer.writer = binding.writer
            repos[key] = msgspec.to_builtins(answer)


def _key(answers: dict[str, Answer], binding: Binding) -> str | None:
    for key, answer in answers.items():
        if answer.writer == binding.writer:
            return key
    for key, answer in answers.items():
        if not answer.writer and os.path.realpath(os.path.expanduser(key)) == binding.root:
            return key
    return None


def _answers(document: Any) -> dict[str, Answer]:
    class File(Struct, forbid_unknown_fields=True):
        repos: dict[str, Answer | None] | None = None

    try:
        repos = msgspec.convert(document or {}, File, strict=False).repos or {}
    except msgspec.ValidationError as error:
        raise BadSettings(
            f"{path()} cannot be used: {error}.",
            hint="Under `repos:`, each checkout's path has `remote: URL`, `mubit: {endpoint: URL}` "
            "or `skip: true`.",
        ) from None
    return {key: answer for key, answer in repos.items() if answer}
