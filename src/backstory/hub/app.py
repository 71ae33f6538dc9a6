"""The routes over HTTP: tokens, limits, errors, health and metrics."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TypeVar

import msgspec
import prometheus_client as prometheus
import psycopg
from anyio import CapacityLimiter, to_thread
from psycopg_pool import PoolTimeout
from starlette import routing
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response

from backstory.hub import tokens
from backstory.hub.database import Db, Pool, one
from backstory.hub.limits import Refused
from backstory.hub.routes import ROUTES, Call, Hub, JobRequest, Route
from backstory.hub.tokens import METRICS, READ, WRITE, Caller
from backstory.model import loose_json
from backstory.model.errors import BadRecord
from backstory.model.events import UNREADABLE
from backstory.model.mubit import mubit_wire as wire

READERS, WRITERS = 8, 4
"""How many requests of each kind one hub works on at once. Writes never hold up reads."""
METRICS_PATH = "/metrics"

T = TypeVar("T")
Endpoint = Callable[[Request], Awaitable[Response]]

_ALLOWED = {READ: (READ, WRITE), WRITE: (WRITE,), METRICS: (METRICS,)}
_log = logging.getLogger(__name__)


class App:
    def __init__(self, hub: Hub, pool: Pool) -> None:
        self.hub, self.pool = hub, pool
        self.turns = {READ: CapacityLimiter(READERS), WRITE: CapacityLimiter(WRITERS)}
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        self.requests = prometheus.Histogram(
            "backstory_hub_request_seconds",
            "Requests that this hub answered.",
            ["route", "status"],
            registry=self.registry,
        )
        self.backlog = prometheus.Gauge(
            "backstory_hub_backlog",
            "Projects that wait for passages, and passages that wait for vectors.",
            ["of"],
            registry=self.registry,
        )

    def starlette(self) -> Starlette:
        endpoints: list[tuple[str, Endpoint, bool]] = [
            *((it.path, partial(self._serve, it), it.body is None) for it in ROUTES),
            (wire.HEALTH, self._health, True),
            (METRICS_PATH, self._metrics, True),
        ]
        routes = [
            routing.Route(path, self._guarded(path, endpoint), methods=["GET" if get else "POST"])
            for path, endpoint, get in endpoints
        ]
        return Starlette(routes=routes, exception_handlers={HTTPException: _no_route})

    def _guarded(self, path: str, endpoint: Endpoint) -> Endpoint:
        async def guarded(request: Request) -> Response:
            began = time.perf_counter()
            try:
                response = await endpoint(request)
            except Refused as refusal:
                response = _failure(refusal.status, str(refusal), refusal.headers)
            self.requests.labels(path, response.status_code).observe(time.perf_counter() - began)
            return response

        return guarded

    async def _with_db(self, access: str, work: Callable[[Db], T]) -> T:
        def run() -> T:
            try:
                with self.pool.connection() as db:
                    return work(db)
            except BadRecord as problem:
                raise Refused(400, problem.message) from None
            except (psycopg.DataError, RecursionError):
                raise Refused(400, "A field holds NUL, or is too large or too deep.") from None
            except (psycopg.OperationalError, psycopg.InternalError) as error:
                # The message could quote a row.
                _log.warning("The database failed: %s", type(error).__name__)
                if not isinstance(error, PoolTimeout):
                    self.pool.check()
                message = "The hub's database is not available. Send this again shortly."
                raise Refused(503, message, {"Retry-After": "1"}) from None

        return await to_thread.run_sync(run, limiter=self.turns[access])

    def _caller(self, request: Request, access: str, db: Db) -> Caller:
        caller = tokens.caller(db, request.headers.get("authorization", ""))
        if caller.access not in _ALLOWED[access]:
            raise Refused(403, f"This needs {access} access, and the token has {caller.access}.")
        self.hub.rate.spend(caller.token)
        return caller

    async def _serve(self, route: Route, request: Request) -> Response:
        # A stranger's body is never read.
        caller = await self._with_db(READ, partial(self._caller, request, route.access))
        most = wire.LARGEST_BODY if route.access == WRITE else wire.LARGEST_QUERY
        body = await _body(request, most)

        def work(db: Db) -> bytes:
            asked = _asked(route, request, body)
            return msgspec.json.encode(route.handle(Call(self.hub, db, caller), asked))

        return Response(await self._with_db(route.access, work), media_type="application/json")

    async def _health(self, _: Request) -> Response:
        await self._with_db(READ, lambda db: db.execute("SELECT"))
        return PlainTextResponse("OK")

    async def _metrics(self, request: Request) -> Response:
        """They count every project's work, so no person's token can read them."""

        def measure(db: Db) -> None:
            self._caller(request, METRICS, db)
            projects, passages = one(
                db,
                """SELECT count(*), (SELECT count(*) FROM waiting)
                   FROM indexes JOIN projects ON number = project WHERE through < last_seq""",
            )
            self.backlog.labels("projects").set(projects)
            self.backlog.labels("passages").set(passages)

        await self._with_db(READ, measure)
        text = prometheus.generate_latest(self.registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)


async def _body(request: Request, most: int) -> bytes:
    too_large = Refused(413, f"This request can have up to {most:,} bytes. Send less at once.")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                raise too_large
    except ClientDisconnect:
        raise Refused(400, "The request was cut short.") from None
    return bytes(body)


def _asked(route: Route, request: Request, body: bytes) -> object:
    if (kind := route.body) is None:
        id_ = request.path_params.get("job_id")
        return id_ and JobRequest(id_, request.query_params.get("run_id", ""))
    try:
        return loose_json.decoded(partial(msgspec.json.decode, type=kind), body)
    except UNREADABLE as error:
        raise Refused(400, f"The request cannot be read: {str(error)[:200]}.") from None


def _failure(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(wire.Failure(message)), status, headers, "application/json")


def _no_route(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return _failure(error.status_code, f"{error.detail}. This is a Backstory hub.", error.headers)
