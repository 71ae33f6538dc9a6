"""One hub: the HTTP server, and the threads that work through the database's queues."""

import logging
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psycopg
import uvicorn
from msgspec import Struct

from backstory.config import settings
from backstory.hub import database, embedding, indexing, jobs
from backstory.hub.app import READERS, WRITERS, App
from backstory.hub.database import Db, Pool
from backstory.hub.routes import Hub
from backstory.model.errors import BadUsage, ModelUnavailable
from backstory.model.redaction.redact import Redactor
from backstory.system import ports

_IDLE_SECONDS, _RETRY_SECONDS, _SWEEP_SECONDS = 0.25, 60, 3600
_log = logging.getLogger(__name__)


class Options(Struct):
    host: str
    port: int
    requests_per_minute: int
    embeds: bool
    certificate: Path | None
    key: Path | None


def serve(options: Options, announce: Callable[[str], None]) -> None:
    """Until a signal. Requests under way are finished first."""
    url = database.address()
    with database.connected(url):
        pass
    # The pool's messages would repeat for as long as the database is away.
    logging.getLogger("psycopg").setLevel(logging.ERROR)
    hub = Hub(Redactor(settings.load().redact), options.requests_per_minute)
    chores: list[tuple[Callable[[Db], object], float]] = [
        (indexing.step, _IDLE_SECONDS),
        (jobs.expire, _SWEEP_SECONDS),
    ]
    with (
        ports.listen(options.port, options.host) as listener,
        database.pool(url, READERS + WRITERS + 3) as pool,
    ):
        config = uvicorn.Config(
            App(hub, pool).starlette(),
            http="h11",  # The default parser takes headers of any length.
            access_log=False,
            log_level="warning",
            server_header=False,
            lifespan="off",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=30,
            ssl_certfile=options.certificate,
            ssl_keyfile=options.key,
        )
        try:
            config.load()
        except OSError as error:
            raise BadUsage(
                f"The certificate and its key cannot be used: {error}.",
                hint="Give --tls-cert and --tls-key as PEM files that belong together.",
            ) from None
        for chore, pause in chores:
            _in_background(_repeat, pool, chore, pause)
        _in_background(_embed, pool, hub, options.embeds)
        announce(ports.address(listener, "https" if options.certificate else "http"))
        # Once it has shut down, the server raises the signal again.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    """Each step is a transaction, so these need no orderly end."""
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _embed(pool: Pool, hub: Hub, takes_from_queue: bool) -> None:
    """Search is by keyword for as long as the model or the database keeps this waiting."""
    while not hub.model:
        try:
            if (model := embedding.load()) is None:
                return
            with pool.connection() as db:
                embedding.adopt(db, model)
            hub.model = model
        except (ModelUnavailable, psycopg.Error) as error:
            _log.warning("Searching by keyword for now. %s", error)
            time.sleep(_RETRY_SECONDS)
    if takes_from_queue:
        _repeat(pool, lambda db: hub.model and embedding.step(db, hub.model), _IDLE_SECONDS)


def _repeat(pool: Pool, step: Callable[[Db], object], pause: float) -> None:
    """Pauses whenever `step` finds nothing to do."""
    while not pool.closed:
        try:
            with pool.connection() as db:
                if step(db):
                    continue
        except psycopg.OperationalError:
            pass  # The health check reports it.
        except Exception:
            _log.exception("Background work failed, and will be tried again.")
            time.sleep(_RETRY_SECONDS)
        time.sleep(pause)
