"""The load test's clients, and the plain SQL that they are compared with."""

from __future__ import annotations

import http.client
import itertools
import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
import psycopg
from hub_events import TURN, Prose
from hub_process import HubProcess

from backstory.hub import answering, database, records
from backstory.hub.embedding import Model
from backstory.hub.preparing import Preparer
from backstory.hub.tokens import Place
from backstory.model.mubit import mubit_wire as wire
from backstory.model.redaction.redact import Redactor

TURNS = 12
BATCH = TURNS * len(TURN)
"""Events in one request, which is one session."""

Statement = tuple[str, Any]
_serial = itertools.count(1)


def in_parallel(work: Callable[[Any], object], each: Sequence[Any]) -> float:
    """A thread for each. Returns the seconds that all took."""
    began = time.perf_counter()
    with ThreadPoolExecutor(len(each)) as pool:
        list(pool.map(work, each))
    return time.perf_counter() - began


class Client:
    """One person. Like a load balancer, it turns to the other hub when one fails."""

    def __init__(self, hubs: Sequence[HubProcess], project: str, number: int) -> None:
        self.hubs, self.at, self.project = hubs, number, project
        self.actor, self.run = f"person{number}", f"{wire.MAIN}:{project}"
        self.headers = {"authorization": f"Bearer {hubs[0].token(self.actor, project)}"}
        self.queued: list[tuple[bytes, str]] = []
        self.acknowledged: list[str] = []
        """Sessions. One is never sent again."""
        self.failures = 0
        self._connect()

    def _connect(self) -> None:
        port = self.hubs[self.at % len(self.hubs)].port
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)

    def post(self, path: str, body: bytes) -> Any:
        for _ in range(1000):
            try:
                self.connection.request("POST", path, body, self.headers)
                reply = self.connection.getresponse()
                data = reply.read()
                if reply.status == 200:
                    return json.loads(data)
                if reply.status != 503:
                    raise SystemExit(f"{path} answered {reply.status}: {data[:200]!r}")
            except (OSError, http.client.HTTPException):
                pass
            self.connection.close()
            self.failures, self.at = self.failures + 1, self.at + 1
            self._connect()
            time.sleep(0.1)
        raise SystemExit("No hub answers.")

    def queue(self, prose: Prose, sessions: int) -> None:
        for _ in range(sessions):
            session = f"session-{next(_serial):07}"
            items = prose.session(self.project, session, self.actor, TURNS)
            request = wire.IngestRequest(self.run, items, "backstory", session)
            self.queued.append((msgspec.json.encode(request), session))

    def send(self) -> None:
        while self.queued:
            body, session = self.queued.pop()
            assert self.post(wire.INGEST, body)["accepted"]
            self.acknowledged.append(session)

    def query(self, text: str) -> Any:
        return self.post(wire.QUERY, msgspec.json.encode(wire.QueryRequest(self.run, text)))


def place_of(hub: HubProcess, project: str) -> Place:
    [(number,)] = hub.sql("SELECT number FROM projects WHERE id = %s", project)
    return Place(number, wire.Run(wire.MAIN, project))


def plain_inserts(hub: HubProcess, prose: Prose, connections: int, sessions: int) -> float:
    """Seconds to COPY finished rows into `records`, with a commit for each batch."""
    work = []
    for n in range(connections):
        hub.token("plain", project := f"plain/{n}")
        place = place_of(hub, project)
        preparer = Preparer(place, "plain", "backstory", Redactor(), lambda _: ())
        batches = [
            [
                (place.number, seq := next(_serial), seq, *msgspec.structs.astuple(row))
                for row, _ in map(preparer.item, prose.session(project, name, "plain", TURNS))
            ]
            for name in [f"session-{next(_serial):07}" for _ in range(sessions)]
        ]
        work.append((psycopg.connect(hub.database_url, autocommit=True), batches))

    def insert(share: tuple[database.Db, list[list[tuple[object, ...]]]]) -> None:
        with share[0] as db:
            for batch in share[1]:
                with db.cursor().copy(records.COPY) as copy:
                    copy.set_types(records.COPIED_TYPES)
                    for row in batch:
                        copy.write_row(row)

    return in_parallel(insert, work)


def statements_of(db: database.Db, place: Place, text: str, model: Model) -> list[Statement]:
    """What the query route asks of PostgreSQL, but for the token."""
    asked: list[Statement] = []

    class Recording(psycopg.Cursor):
        def execute(self, query: Any, params: Any = None, **options: Any) -> Recording:
            asked.append((query, params))
            return super().execute(query, params, **options)

    db.cursor_factory = Recording
    answering.answer(db, place, wire.QueryRequest(str(place.run), text), model)
    db.cursor_factory = psycopg.Cursor
    return asked


def replay(db: database.Db, statements: Sequence[Statement]) -> None:
    for query, values in statements:
        db.execute(query, values, binary=True).fetchall()
