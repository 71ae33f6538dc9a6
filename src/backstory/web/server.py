"""The application, and running it on loopback."""

import socket

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp

from backstory.web import pages
from backstory.web.guard import MAX_BODY, Guard
from backstory.web.site import Site


def application(site: Site, token: str) -> ASGIApp:
    app = FastAPI(docs_url=None, redoc_url=None)
    pages.mount(app, site)
    return Guard(app, token)


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Until a signal ends it."""
    config = uvicorn.Config(
        app,
        access_log=False,  # Addresses hold the token, and what was searched for.
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
        ws_max_size=MAX_BODY,
    )
    uvicorn.Server(config).run([listener])
