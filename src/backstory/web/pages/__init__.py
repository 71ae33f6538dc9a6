"""The dashboard's pages."""

import asyncio
from http import HTTPStatus
from mimetypes import guess_type
from pathlib import Path
from zlib import crc32

from fastapi import FastAPI, Request, Response
from nicegui import app as nicegui_app
from nicegui import ui

from backstory.web.pages import routes
from backstory.web.pages.addresses import Address
from backstory.web.pages.window import Window
from backstory.web.site import Site

_STATIC = Path(__file__).with_name("static")
# The first page may have to wait while an index is rebuilt.
_PATIENCE = 600
# NiceGUI's page always asks for these 900 kB, and wraps its content in these three components.
_UNUSED = ("quasar{rest}", "lang/{rest}", "fonts.css")
_WITHOUT_QUASAR = """
for (const name of ["q-layout", "q-page-container", "q-page"])
  app.component(name, { inheritAttrs: false, setup: (_, { slots }) => () => slots.default() });
"""


def mount(app: FastAPI, site: Site) -> None:
    async def page(request: Request) -> None:
        path, query = (request.scope[key].decode("latin-1") for key in ("raw_path", "query_string"))
        await Window(site, f"/{path.lstrip('/')}" + (query and f"?{query}")).open()

    async def missing(request: Request) -> None:
        """NiceGUI's own leads nowhere, and logs the address."""
        ui.context.client.status_code = HTTPStatus.NOT_FOUND
        await page(request)

    async def warm_up() -> None:
        """Once someone has come: the price list and a large graph each take a while to load."""
        await opened.wait()
        await asyncio.sleep(1)
        for address in ("/knowledge", "/usage"):
            await asyncio.to_thread(routes.view, site, Address(address))

    opened = asyncio.Event()
    nicegui_app.on_connect(opened.set)
    nicegui_app.on_startup(warm_up)
    for path in [*routes.PAGES, "sessions/{id:path}"]:
        ui.page(f"/{path}", response_timeout=_PATIENCE)(page)
    nicegui_app.config.vue_config_script = _WITHOUT_QUASAR
    for name in _UNUSED:
        app.add_route(f"/_nicegui/{{version}}/static/{name}", _nothing, include_in_schema=False)
    style, script = _served("style.css"), _served("pages.js")
    ui.add_head_html(
        f'<link rel="stylesheet" href="{style}"><script src="{script}"></script>', shared=True
    )
    ui.run_with(
        app,
        root=missing,
        title="Backstory",
        favicon=(_STATIC / "icon.svg").read_text(),
        language="en-US",
        dark=None,
        binding_refresh_interval=None,
        reconnect_timeout=30,
        gzip_middleware_factory=None,  # On loopback it only costs time.
        tailwind=False,
        show_welcome_message=False,
    )


async def _nothing(request: Request) -> Response:
    return Response(media_type=guess_type(request.url.path)[0])


def _served(name: str) -> str:
    """Its address changes with its content, so browsers can keep it."""
    file = _STATIC / name
    address = f"/static/{crc32(file.read_bytes()):x}/{name}"
    return nicegui_app.add_static_file(local_file=file, url_path=address)
