"""Passing one request upstream and its reply back, while a meter reads along."""

import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from backstory.model.usage.replies import Measured, Meter
from backstory.proxy.upstreams import LOOPBACK, Upstream

PROJECT_HEADER = "x-project"

_ONE_HOP = "connection keep-alive proxy-authenticate proxy-authorization proxy-connection te \
trailer transfer-encoding upgrade host expect".split()
_MODEL_CALLS = (
    "/messages",
    "/responses",
    "/responses/compact",
    "/chat/completions",
    ":generateContent",
    ":streamGenerateContent",
)


class Passed(NamedTuple):
    """All that is known of a call once it is over."""

    project: str
    user_agent: str
    measured: Measured


class Relay:
    def __init__(
        self,
        client: aiohttp.ClientSession,
        upstreams: Mapping[str, Upstream],
        record: Callable[[Passed], object],
        takes_header: bool,
    ) -> None:
        self.client, self.upstreams, self.record = client, upstreams, record
        self.withheld = [PROJECT_HEADER] * takes_header

    async def handle(self, request: web.Request) -> web.StreamResponse:
        headers, name = request.headers, request.match_info["upstream"]
        host = request.host.lower().partition(":")[0]
        if host not in LOOPBACK or "Origin" in headers or "Sec-Fetch-Site" in headers:
            return _refusal(403, "it serves programs on this machine, and no web page.")
        upstream = self.upstreams.get(name)
        if not upstream or not request.raw_path.startswith(f"/{name}"):
            return _refusal(404, f"a path must begin with /{' or /'.join(self.upstreams)}.")
        if headers.get("Upgrade", "").lower() == "websocket":
            return _refusal(426, "it carries no WebSockets. Use HTTP.")
        sent = _end_to_end(headers, self.withheld)
        if accepted := sent.get("Accept-Encoding"):
            # The meter must be able to read whatever the client is sent.
            offers = [part for part in accepted.split(",") if "gzip" in part.lower()]
            sent["Accept-Encoding"] = offers[0].strip() if offers else "identity"
        try:
            reply = await self.client.request(
                request.method,
                URL(upstream.base + request.raw_path.removeprefix(f"/{name}"), encoded=True),
                headers=sent,
                data=request.content if request.body_exists else None,
                proxy=upstream.through,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            # The error's own words may hold the URL, and Gemini's key may be in that.
            return _refusal(502, f"{upstream.base} cannot be reached ({type(error).__name__}).")
        async with reply:
            return await self._pass_back(request, reply)

    async def _pass_back(
        self, request: web.Request, reply: aiohttp.ClientResponse
    ) -> web.StreamResponse:
        response = web.StreamResponse(
            status=reply.status, reason=reply.reason, headers=_end_to_end(reply.headers, [])
        )
        is_call = (request.method, reply.status) == ("POST", 200)
        meter = Meter() if is_call and request.path.endswith(_MODEL_CALLS) else None
        packed = reply.headers.get("Content-Encoding", "").lower() == "gzip"
        unpack = zlib.decompressobj(wbits=31).decompress if packed else bytes
        try:
            await response.prepare(request)
            async for data in reply.content.iter_any():
                if meter:
                    with suppress(zlib.error):
                        meter.feed(unpack(data))
                await response.write(data)
        except (aiohttp.ClientError, ConnectionError):
            # A reply that was cut short must not reach the client as a whole one.
            if request.transport:
                request.transport.close()
        finally:
            if meter:
                told = request.headers.get
                self.record(
                    Passed(told(PROJECT_HEADER, ""), told("User-Agent", ""), meter.result())
                )
        return response


def _end_to_end(headers: CIMultiDictProxy[str], withheld: list[str]) -> CIMultiDict[str]:
    kept = headers.copy()
    for name in (*_ONE_HOP, *withheld, *headers.get("Connection", "").split(",")):
        kept.popall(name.strip(), None)
    return kept


def _refusal(status: int, reason: str) -> web.Response:
    """In the shape that all three APIs give an error."""
    error = {"type": "proxy_error", "code": status, "message": f"Backstory's proxy: {reason}"}
    return web.json_response({"type": "error", "error": error}, status=status)
