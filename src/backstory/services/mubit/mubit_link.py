"""A Mubit service or a hub, as one of a project's links."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import msgspec

from backstory.config import keys
from backstory.config.repos import Service
from backstory.model import history, layout
from backstory.model.display import counted
from backstory.model.errors import RemoteFailed, RemoteRefused
from backstory.model.events import key_of
from backstory.model.forgetting import Forgotten
from backstory.model.knowledge import graph
from backstory.model.knowledge.graph import Graph
from backstory.model.mubit import mubit_activity, mubit_keys
from backstory.model.mubit import mubit_records as records
from backstory.model.mubit import mubit_wire as wire
from backstory.model.mubit.mubit_wire import Run, WhoAmI
from backstory.services import upkeep
from backstory.services.mubit.mubit_outbox import MubitOutbox
from backstory.services.progress import Progress
from backstory.services.project import Project
from backstory.services.sharing import pulling, remote_graph, sync_wording
from backstory.services.sharing.links import Link, Reach, Told
from backstory.services.sharing.outbox import Outbox, Preview
from backstory.services.sharing.pulling import Pulled
from backstory.store import forgotten as forget_records
from backstory.store import knowledge, sync_state
from backstory.store.mubit_state import MubitState

if TYPE_CHECKING:
    from backstory.remotes.mubit_client import Client
    from backstory.services.sharing.pushing import Pushed, PushPlan


class MubitLink(Link):
    kind = sync_state.MUBIT

    def __init__(self, project: Project, service: Service) -> None:
        super().__init__(project, service.endpoint, service.auto_push)
        self.by_session = service.run_scope == "session"

    def state(self) -> "closing[MubitState]":
        return closing(MubitState(self.project.store, self.label))

    def client(self, timeout: float = 45) -> "closing[Client]":
        from backstory.remotes.mubit_client import Client

        if not (key := keys.key_for(self.label, self.project.state)):
            raise RemoteFailed(
                f"There is no key for {self.label}.",
                hint="Run `backstory init --mubit-api-key KEY`. Your work is waiting.",
            )
        return closing(Client(self.label, key, timeout))

    def on_forgetting(self) -> str:
        with self.state() as state:
            return "it is deleted there" if state.facts.hub else "it cannot delete all of it"

    def probe(self) -> None:
        with self.client(timeout=20) as client:
            client.whoami()

    def pull(self, reach: Reach, progress: Progress) -> Pulled:
        with self._exchange("pull", progress) as (client, state, pulled):
            self._pull(client, state, pulled, reach, progress)
        return pulled

    def plan(self, reach: Reach, progress: Progress) -> "PushPlan":
        from backstory.services.mubit import mubit_sending
        from backstory.services.sharing import pushing
        from backstory.services.usage import usage_files

        with self._exchange("preview", progress) as (client, state, pulled):
            usage_files.take_in_spool(self.project)
            self._pull(client, state, pulled, reach, progress)
            box = MubitOutbox(self.project, state, forget_records.load(self.project.store))
            waiting, preview = box.waiting()
            confirms = box.may_write and mubit_sending.has_news_of_forgetting(box)
            plan = pushing.PushPlan(
                self.label, self.label, self.project.id, waiting, preview, False, confirms, pulled
            )
            plan.notes = list(self._notes(box))
        return plan

    def push(self, approved: "PushPlan", progress: Progress) -> "Pushed":
        from backstory.services.sharing import pushing

        with self._exchange("push", progress) as (client, state, pulled):
            if approved.project != self.project.id:
                raise pushing.changed()
            # Or we would send what a teammate has forgotten since the preview.
            self._pull(client, state, pulled, Reach(), progress, counts=False)
            return pushing.Pushed(items=self._send(client, state, approved.outbox, progress))

    def take_back(self, scrubbed: Graph, progress: Progress) -> Told:
        with self._exchange("forget", progress) as (client, state, pulled):
            self._pull(client, state, pulled, Reach(), progress)
            if state.facts.hub and state.facts.hub.access != "write":
                cause = "Your token can only read. Link one that can write, or ask a teammate."
                return Told(self.label, "waiting", cause)
            self._send(client, state, Outbox(graph=scrubbed), progress)
            if sessions := self._scrubbed_but_sent_by_codaph(state):
                return Told(self.label, "partly", f"Codaph sent {', '.join(sessions)} too.")
            return Told(self.label, "deleted" if state.facts.hub else "kept")

    def _scrubbed_but_sent_by_codaph(self, state: MubitState) -> list[str]:
        """Its items have other ids than our events, so only their session's id can name them."""
        store = self.project.store
        known = forget_records.load(store).records
        ours = (known[path] for path in forget_records.authored(store) if path in known)
        keys = [key_of(new) for record in ours for new in record.replaced.values()]
        places = self.project.index.catalogue.locate(keys).values()
        return sorted(filter(state.span, {place.session for place in places}))

    def waiting(self, forgotten: Forgotten) -> Preview:
        with self.state() as state:
            return MubitOutbox(self.project, state, forgotten).waiting()[1]

    def listed(self, forgotten: Forgotten) -> Outbox:
        with self.state() as state:
            return MubitOutbox(self.project, state, forgotten).listed()

    def unsent(self) -> frozenset[str]:
        with self.state() as state:
            box = MubitOutbox(self.project, state, Forgotten({}))
            return frozenset(change.path for change in box.changed_files())

    def lacks_knowledge(self, forgotten: Forgotten) -> bool:
        return self.listed(forgotten).graph != Graph()

    def has_any(self, paths: Iterable[str]) -> bool:
        read = self.project.store.read
        found = (history.events_in(read(path) or read(layout.PRIVATE + path)) for path in paths)
        with self.state() as state:
            return bool(state.held(records.line_id("", e.id) for rows in found for e, _ in rows))

    def knowledge(self, forgotten: Forgotten, ours: Graph) -> Graph:
        ids = {records.knowledge_id(*slot): slot for slot in ours.entities.items()}
        with self.state() as state:
            held = records.graph_of(ids[id_] for id_ in state.held(ids))
        past = (remote_graph.parsed(self.project, data) for data in self.past_knowledge())
        return graph.merge_all([held, *map(forgotten.graph, past)])

    def past_knowledge(self) -> Iterator[bytes]:
        """None while it is unreachable, which the receipt then says."""
        from backstory.remotes import mubit_reading

        run = str(Run(wire.MAIN, self.project.id))
        request = wire.ListRequest(run, entry_types=[records.FACT], superseded=True)
        with suppress(RemoteFailed), self.client() as client, self.state() as state:
            hub = bool(state.facts.hub)
            for entries, _ in mubit_reading.pages(client, request, self.project.id, hub):
                for _, metadata in filter(None, map(mubit_activity.in_entry, entries)):
                    if isinstance(metadata.backstory, records.Knowledge):
                        yield bytes(metadata.backstory.graph)

    def health(self, pending_triggers: list[str]) -> dict[str, Any]:
        with self.state() as state:
            facts = state.facts
        return {
            "endpoint": self.label,
            "hub": bool(facts.hub),
            "actor": facts.hub.actor if facts.hub else self.project.actor,
            "repoId": self.project.id,
            "runScope": "session" if self.by_session else "project",
            "runId": str(Run(wire.MAIN, self.project.id, "<session>" * self.by_session)),
            "keyPresent": bool(keys.key_for(self.label, self.project.state)),
            "visibleToCodaph": bool(facts.hub) or facts.appends,
            **msgspec.to_builtins(facts.health),
            "lastError": sync_state.load(self.project.store).errors.get(self.kind),
            "pendingTrigger": {
                "pending": bool(pending_triggers),
                "source": ", ".join(pending_triggers) or None,
            },
        }

    def check(self) -> None:
        with self.client(timeout=10) as client:
            check_access(self.project, client, client.whoami())

    @contextmanager
    def _exchange(
        self, action: str, progress: Progress
    ) -> Iterator[tuple["Client", MubitState, Pulled]]:
        project, pulled = self.project, Pulled()
        with (
            upkeep.changing(project, progress=progress),
            pulling.recorded(project, self.kind, self.label, action, pulled),
            self.state() as state,
        ):
            facts = state.facts
            facts.health.last_run_at = datetime.now(UTC)
            self._drop_digests(state)
            state.save()
            with self.client() as client:
                facts.hub = client.whoami()
                check_project(project, self.label, facts.hub)
                names = [*facts.names, project.actor, facts.hub.actor if facts.hub else ""]
                facts.names = sorted(set(names))
                yield client, state, pulled
            self._drop_digests(state)
            state.save()

    def _pull(
        self,
        client: "Client",
        state: MubitState,
        pulled: Pulled,
        reach: Reach,
        progress: Progress,
        counts: bool = True,
    ) -> None:
        from backstory.services.mubit.mubit_intake import MubitIntake
        from backstory.services.mubit.mubit_pulling import MubitPull

        health = state.facts.health
        MubitPull(MubitIntake(self.project, state, pulled, progress), client, reach).run()
        if not counts:
            state.facts.health = health
        state.save()

    def _send(
        self, client: "Client", state: MubitState, approved: Outbox, progress: Progress
    ) -> int:
        from backstory.services.mubit.mubit_sending import Sending

        box = MubitOutbox(self.project, state, forget_records.load(self.project.store))
        try:
            stored = Sending(box, client, self.by_session).send(approved, progress)
        finally:
            state.save()
        sync_state.note_push(self.project.store)
        return stored

    def _drop_digests(self, state: MubitState) -> None:
        """Some keys are hashes of knowledge, which must not outlive what is forgotten."""
        forgotten = forget_records.load(self.project.store)
        if state.facts.records != forgotten.names:
            slots = records.slots(knowledge.load(self.project.store, forgotten))
            kept = [
                k for s in slots for k in (records.knowledge_id(*s), *mubit_keys.of_version(*s))
            ]
            state.release(records.KNOWLEDGE_PREFIX, but=kept)
            state.facts.records = forgotten.names

    def _notes(self, box: MubitOutbox) -> Iterator[str]:
        if not box.hub:
            yield sync_wording.CANNOT_DELETE
        elif not box.may_write:
            yield f"Your token for {self.label} can only read."
        elif box.hub.actor != self.project.actor:
            yield sync_wording.other_name(box.hub.actor)
        if box.held_back:
            others = counted(box.held_back, "record")
            yield f"Left out: {others} by others, which the hub would credit to you."


def check_project(project: Project, label: str, hub: WhoAmI | None) -> None:
    if ":" in project.id:
        raise RemoteRefused(
            f"Mubit cannot tell the project {project.id} from a session, because of its colon.",
            hint="Give it another id with `backstory init --project ID`.",
        )
    if hub and not {project.id, "*"} & set(hub.projects):
        raise RemoteRefused(
            f"Your token for {label} is for {', '.join(hub.projects[:5])}, not {project.id}.",
            hint="Ask for a token for this project, or name the project with --project.",
        )


def check_access(project: Project, client: "Client", hub: WhoAmI | None) -> None:
    """Mubit has no route that only checks a key, so it is asked for one entry."""
    from backstory.remotes import mubit_reading

    check_project(project, client.endpoint, hub)
    if not hub:
        client.check_health()
        mubit_reading.snapshot(client, str(Run(wire.MAIN, project.id)), limit=1)
