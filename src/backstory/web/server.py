"""The application, and running it on loopback."""

import asyncio
import gc
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import uvicorn
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from backstory.model.errors import BackstoryError
from backstory.web import api, errors, pages
from backstory.web.api.machine import VERSION
from backstory.web.guard import MAX_BODY, Guard
from backstory.web.parser import BoundedProtocol
from backstory.web.site import Site


def application(site: Site, token: str) -> ASGIApp:
    app = api_application(site)
    pages.mount(app, site)
    return Guard(app, token)


def api_application(site: Site) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="Backstory",
        version=VERSION,
        description="Send the token that `backstory serve` printed as a bearer token.",
        redoc_url=None,
        lifespan=lambda _: _swept(site),
        static_url="/docs/files",
        exception_handlers=dict.fromkeys(
            (BackstoryError, RequestValidationError, HTTPException, Exception), errors.handle
        ),
        # Variables meant for another program would otherwise send our addresses to a collector.
        telemetry=dict.fromkeys(("auto_configure", "tracing", "metrics", "logs"), False),
    )
    api.install(app, site)
    return app


@asynccontextmanager
async def _swept(site: Site) -> AsyncIterator[None]:
    async def sweep() -> None:
        while True:
            await asyncio.sleep(1)
            with suppress(OSError):  # The next request meets the same, and reports it.
                await asyncio.to_thread(site.sweep)

    task = asyncio.create_task(sweep())
    yield
    task.cancel()


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Until a signal ends it."""
    config = uvicorn.Config(
        app,
        access_log=False,  # Addresses hold the token, and what was searched for.
        log_level="warning",
        http=BoundedProtocol,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
        ws_max_size=MAX_BODY,
    )
    gc.freeze()
    uvicorn.Server(config).run([listener])
