"""What a hook tells an agent: at a session's start, with a prompt, and after a file is read."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from backstory.config import settings
from backstory.learning import insights
from backstory.model.display import counted
from backstory.model.errors import Busy
from backstory.model.knowledge.graph import Entity
from backstory.model.quoting import quoted, tokens_in
from backstory.model.redaction.sanitise import INJECTED_TAG, without_blocks
from backstory.services import scoping, upkeep
from backstory.services.knowledge import standing
from backstory.services.project import Project
from backstory.services.recalling import injections, recall
from backstory.services.recalling.recall import Item
from backstory.system import locks, triggers, wire
from backstory.system.checkouts import checkout_around

_MOST_PINNED, _MOST_ABOUT_A_FILE, _MOST_PEOPLE, _MOST_FILES = 5, 3, 8, 20
_BRIEF = "brief"
_READS = r"(?:^|[\s;&|(])(?:cat|bat|nl|head|tail|sed|less|more)\s([^;&|<>\n]*)"


class Call(Struct):
    moment: str
    cwd: str
    session: str = ""
    subagent: str = ""
    source: str = ""
    prompt: str = ""
    file: str = ""
    command: str = ""

    @property
    def listener(self) -> str | None:
        """A subagent does not know what its parent was told, nor the other way round."""
        return ".".join(filter(None, (self.session, self.subagent))) or None


class Context(Struct):
    text: str = ""
    delivered: Callable[[], None] = lambda: None
    """To call once the agent has it. An answer that came too late must not count as told."""


def context(facts: dict[str, Any], by_meaning: bool) -> Context:
    """Never waits for a lock and mends nothing. That is left to the worker."""
    call = msgspec.convert(facts, Call)
    scope = scoping.for_agent(Path(call.cwd))
    if not scope or not settings.load().automation(scope[0].binding).inject_knowledge:
        return Context()
    with locks.refused():
        usable = [project for project in scope if _is_readable(project)]
        if scope[0] not in usable:
            return Context()
        try:
            return _context(usable, call, by_meaning)
        except Busy:
            _have_mended(scope[0])
            return Context()
        finally:
            for project in scope:
                project.close_index()


def _is_readable(project: Project) -> bool:
    try:
        return upkeep.read(project, lambda _: True)
    except Busy:
        _have_mended(project)
        return False


def _have_mended(project: Project) -> None:
    if not any(
        each.get("name") == triggers.MEND for each in triggers.waiting(project.state).values()
    ):
        triggers.add(project.state, triggers.MEND)
    wire.wake(wire.TRIGGERED)


def _context(scope: Sequence[Project], call: Call, by_meaning: bool) -> Context:
    project, lines = scope[0], []
    if call.source == "compact":
        injections.forget_told(call.listener)
    told = injections.told(call.listener)
    if call.moment == "prompt":
        # Gemini CLI repeats the session's brief, and Claude Code reports finished tasks here.
        prompt = without_blocks(call.prompt, "hook_context", "task-notification", INJECTED_TAG)
        items = recall.choose(scope, prompt, call.session, told, by_meaning).items
    elif call.moment == "read":
        items = _standing(project, _about_files(project, call), told, _MOST_ABOUT_A_FILE)
    else:
        lines = [] if _BRIEF in told else _overview(project)
        # What is about a file waits until that file is read.
        checkout = standing.Checkout(project)
        general = (
            entity
            for entity in _flagged(project, "pinned")
            if entity.is_pinned and not any(map(checkout.find, _files_named(entity)))
        )
        items = _standing(project, general, told, _MOST_PINNED) if lines else []
    ids = [(project.id, _BRIEF, _BRIEF)] * bool(lines) + [(i.project, i.kind, i.id) for i in items]
    if not ids:
        return Context()
    text = quoted([*lines, *map(recall.line_of, items)])
    return Context(text, lambda: injections.log(project, call.listener, ids, tokens_in(text)))


def _overview(project: Project) -> list[str]:
    catalogue, muted = project.index.catalogue, standing.muted()
    people = [actor for actor in catalogue.actors() if actor.casefold() not in muted]
    if not people and not catalogue.knowledge_count():
        return []
    names = ", ".join(people[:_MOST_PEOPLE])
    if (more := len(people) - _MOST_PEOPLE) > 0:
        names += f" and {counted(more, 'other')}"
    return [
        " ".join(f"Backstory remembers agent sessions on {project.id}".split())
        + (f", by {' '.join(names.split())}." if names else "."),
        "What bears on a prompt arrives with it. For more, there is `backstory search WORDS`, "
        "and `backstory why FILE:LINE` for the reason behind a line.",
    ]


def _about_files(project: Project, call: Call) -> list[Entity]:
    named = [call.file] if call.file else []
    for arguments in re.findall(_READS, call.command):
        named += ["".join(word) for word in re.findall(r""""([^"]+)"|'([^']+)'|(\S+)""", arguments)]
    found: dict[str, Entity] = {}
    for name in named[:_MOST_FILES]:
        file = os.path.join(call.cwd, name)
        checkout = checkout_around(Path(file).parent) if os.path.isfile(file) else None
        if not checkout or str(checkout.git_dir) != project.binding.git_dir:
            continue
        path = os.path.relpath(Path(file).parent.resolve() / Path(file).name, checkout.top)
        for entity in _flagged(project, os.path.basename(path)):
            if any(_means(given, path, checkout.top) for given in _files_named(entity)):
                found[entity.id] = entity
    return list(found.values())


def _means(given: str, path: str, top: Path) -> bool:
    """People often give only the end of a path."""
    return given == path or (path.endswith(f"/{given}") and not os.path.exists(top / given))


def _files_named(entity: Entity) -> list[str]:
    bare = re.findall(r"(?<![\w/.-])[\w-]{2,}(?:\.[\w-]+)*\.[a-z]{1,5}(?![\w/(])", entity.text)
    return [*insights.files_of(entity), *bare]


def _flagged(project: Project, holding: str) -> list[Entity]:
    """Pinned first, then the newest."""
    found = upkeep.read(project, lambda index: index.catalogue.pinned_and_dead_ends(holding))
    return sorted(found, key=lambda entity: (not entity.is_pinned, -entity.written))


def _standing(project: Project, found: Iterable[Entity], told: set[str], most: int) -> list[Item]:
    """The first few that still hold. Those already told use up their places."""
    items: list[Item] = []
    muted, checkout = standing.muted(), standing.Checkout(project)
    for entity in found:
        if len(items) == most:
            break
        if not standing.is_muted(entity, muted) and not checkout.why_stale(entity):
            items.append(recall.item_of(project, entity))
    return [item for item in items if item.id not in told]
