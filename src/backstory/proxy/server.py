"""Running the proxy on loopback, in a thread of its own."""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import aiohttp
from aiohttp import web

from backstory.proxy import upstreams
from backstory.proxy.relay import Passed, Relay
from backstory.proxy.upstreams import Upstream

_CONNECT_SECONDS = 30
_LINGER_SECONDS = 1
# A company's sign-on token, or a gateway's cookie, can pass aiohttp's default of 8 kB.
_LONGEST_HEADER = 2**17


@contextmanager
def running(
    listener: socket.socket,
    addresses: Mapping[str, str],
    record: Callable[[Passed], None],
    takes_header: bool = True,
) -> Iterator[None]:
    """`record` runs in another thread, so that no call waits for a disk.

    Without `takes_header`, an `x-project` header is someone else's, and is passed on.
    """
    routes = {name: upstreams.upstream(name, url) for name, url in addresses.items()}
    # Its messages quote requests, which hold keys.
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)
    started: Future[Callable[[], object]] = Future()
    with ThreadPoolExecutor(1) as recorder:
        serve = _serve(
            listener, routes, lambda call: recorder.submit(record, call), takes_header, started
        )
        thread = threading.Thread(target=asyncio.run, args=(serve,), daemon=True)
        thread.start()
        stop = started.result()
        try:
            yield
        finally:
            stop()
            thread.join()


async def _serve(
    listener: socket.socket,
    routes: Mapping[str, Upstream],
    record: Callable[[Passed], object],
    takes_header: bool,
    started: Future[Callable[[], object]],
) -> None:
    try:
        # No cookie, header or decoding of its own, and no limit on a reply's time or on streams.
        client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=upstreams.trusted()),
            timeout=aiohttp.ClientTimeout(total=None, connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )
        app = web.Application()
        relay = Relay(client, routes, record, takes_header)
        app.router.add_route("*", "/{upstream:[^/]*}{rest:.*}", relay.handle)
        runner = web.AppRunner(
            app,
            access_log=None,
            auto_decompress=False,
            handler_cancellation=True,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
            shutdown_timeout=_LINGER_SECONDS,
        )
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()
    except Exception as error:
        started.set_exception(error)
        return
    stopping = asyncio.Event()
    started.set_result(partial(asyncio.get_running_loop().call_soon_threadsafe, stopping.set))
    async with client:
        await stopping.wait()
        await runner.cleanup()
