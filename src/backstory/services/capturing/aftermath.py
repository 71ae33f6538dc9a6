"""What only a transcript shows of an agent's dealings with us. It is acted on once captured."""

from collections.abc import Iterable

from backstory.index import wordings
from backstory.model import events as ev
from backstory.model.events import Event
from backstory.model.knowledge import graph, graph_edits
from backstory.model.knowledge.graph import Graph
from backstory.model.knowledge.wording import words_of
from backstory.services import upkeep
from backstory.services.knowledge import knowledge
from backstory.services.project import Project
from backstory.services.recalling import injections
from backstory.store import forgotten as records
from backstory.store import privacy


def follow(project: Project, noticed: Iterable[tuple[str, Event]]) -> None:
    for session, event in noticed:
        args = event.args if isinstance(event.args, dict) else {}
        if event.kind == ev.NOTE:
            injections.forget_told(session, before=event.ts)
        elif event.tool.endswith("remember") and isinstance(text := args.get("text"), str):
            _give_source(project, text, session)
        elif event.tool.endswith("handoff"):
            upkeep.mend_if_due(project)  # Moves the session, if that made it private.


def _give_source(project: Project, text: str, session: str) -> None:
    """Some agents do not say which session is calling, so its lesson would outlive it."""
    store = project.store

    def sourced(whole: Graph) -> Graph:
        for lesson in list(graph.live_entities(whole)):
            is_unclaimed = lesson.details.get("origin") == "agent" and not lesson.sources
            is_ours = lesson.actor == project.actor and words_of(lesson.text) == words_of(text)
            if not (is_unclaimed and is_ours):
                continue
            if session in records.load(store).sessions | privacy.forgotten_by_user(store):
                return graph_edits.delete_entity(
                    whole, lesson.id, now_ms=0, actor=lesson.actor, by_person=False
                )
            return graph_edits.add_sources(whole, lesson, [session], project.id)
        return whole

    knowledge.change(project, sourced, lambda catalogue: wordings.alike(catalogue, text))
