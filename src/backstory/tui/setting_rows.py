"""What the settings screen lists, and the service that saves each."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from backstory.config import settings
from backstory.model.errors import BadUsage
from backstory.services import background, language, scoping
from backstory.services.project import Project
from backstory.services.setup import installing, setting_up
from backstory.services.sharing import automation, links
from backstory.services.sharing.sync_wording import auto_push_question
from backstory.tui.jobs import Job

_YOURS = "For you, in every repository"
_SWITCHES = {
    "enabled": "Hooks for this repository",
    "agent_complete": "Capture each turn as it ends",
    "session_start": "Sync when an agent's session starts",
    "git_post_commit": "Sync after git commit",
    "git_pre_push": "Sync at git push",
    "inject_knowledge": "Tell agents what the team has learned",
    "auto_pull_on_sync": "Let sync and the hooks pull",
    "auto_warm_tui_on_open": "Pull when this interface opens",
}


class Setting(NamedTuple):
    group: str
    name: str
    value: str | bool
    save: Callable[[Job, Any], object]
    about: str = ""
    if_empty: str = "none"
    question: str = ""
    """What must be confirmed before a switch goes on."""


def read_settings(job: Job) -> list[Setting]:
    project = scoping.project_here(job.place.cwd)
    return [*(_of_project(project) if project else ()), *_of_user(project)]


def _of_project(project: Project) -> Iterator[Setting]:
    row, chosen = partial(Setting, f"For {project.id}"), settings.load().switches(project.binding)
    chosen.enabled = automation.switches(project).enabled
    for name, label in _SWITCHES.items():
        yield row(label, getattr(chosen, name), partial(_switch, name))
    if linked := links.of(project):
        question = auto_push_question(links.labels(linked))
        save = partial(_switch, "auto_push")
        yield row(
            "Push without asking", any(link.auto_push for link in linked), save, question=question
        )
    yield row(
        "Seconds between automatic pulls",
        str(chosen.remote_pull_cooldown_sec),
        lambda job, text: _switch("remote_pull_cooldown_sec", job, _number(text)),
        "Pressing r pulls at any time.",
    )
    yield row("Project id", project.id, partial(_change, "project_id"), "Such as owner/repository.")


def _of_user(project: Project | None) -> Iterator[Setting]:
    row, chosen = partial(Setting, _YOURS), settings.load()
    yield row(
        "Your name",
        project.actor if project else chosen.actor or "",
        partial(_change, "actor"),
        "It goes on the sessions that are captured from now on.",
        "detected in each repository",
    )
    yield row(
        "Characters kept of each tool's output",
        str(chosen.tool_output_limit),
        lambda job, text: _change("output_limit", job, _number(text)),
        "0 keeps all.",
    )
    yield row(
        "Also redact",
        "",
        lambda job, text: _change("redact", job, [text] if text else []),
        "Adds an RE2 pattern, for what is captured from now on.",
        "  ".join(chosen.redact) or "nothing more",
    )
    yield row(
        "Embedding model",
        chosen.embedding_model,
        partial(_change, "embedding_model"),
        "A Hugging Face id, a folder, or off.",
    )
    yield row(
        "Language model",
        f"{chosen.llm.url} {chosen.llm.model}" if chosen.llm else "",
        _language_model,
        "An address and a model, such as: http://localhost:11434/v1 qwen3. Questions then send "
        "passages there. Leave it empty for none. `backstory setup --llm-key` gives it a key.",
    )


def _switch(name: str, job: Job, value: Any) -> None:
    installing.set_switches(job.here, **{name: value})
    if name == "enabled" and value:
        installing.install(job.here)


def _change(name: str, job: Job, value: Any) -> None:
    setting_up.change_settings(job.place.cwd, **{name: value})
    background.wake()


def _language_model(job: Job, text: str) -> None:
    url, _, model = " ".join(text.split()).partition(" ")
    language.configure(url or "off", model, None, None, None, None, None)


def _number(text: str) -> int:
    digits = text.replace(",", "").replace("_", "").replace(" ", "")
    if not (digits.isdecimal() and len(digits) < 10):
        raise BadUsage(f"{text[:40]!r} is not a whole number.", hint="Type one, such as 600.")
    return int(digits)
