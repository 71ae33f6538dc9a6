"""The one gate in front of the API, the pages, their files and their sockets.

Browsers send a host's cookies to all of its ports, and count those ports as one site. So the
cookie is named after the port and is not the token, and requests are judged by origin, not site.
Another user's server on one of those ports is sent the cookie, so it is no good from their account.
"""

import re
import secrets
from urllib.parse import urlencode

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from backstory.system import ports
from backstory.web import errors

MAX_BODY, MAX_HEAD = 2**20, 2**16

# NiceGUI starts from inline scripts, and evaluates its event handlers in the browser.
POLICY = (
    "default-src 'none'; "
    "script-src 'self' 'unsafe-inline' 'unsafe-eval'; script-src-attr 'none'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data:; font-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", POLICY.encode()),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-dns-prefetch-control", b"off"),
]
# Any port, because ssh may forward another to this one. Rebinding needs a name of its own.
_LOOPBACK = re.compile(r"(?:127\.0\.0\.1|localhost)(?::([0-9]{1,5}))?")


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self._token, self._pass = app, token, secrets.token_urlsafe(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
                MutableHeaders(scope=message).setdefault("cache-control", "no-store")
            await send(message)

        answer = self._instead(HTTPConnection(scope))
        if answer and scope["type"] == "websocket":
            await send({"type": "websocket.close"})
            return
        if not answer and scope["type"] == "http":
            receive, answer = await _with_whole_body(scope, receive)
        await (answer or self.app)(scope, receive, send_with_policy)

    def _instead(self, request: HTTPConnection) -> Response | None:
        """The answer to a request that goes no further."""
        headers, method = request.headers, request.scope.get("method")
        if _head_size(request.scope) > MAX_HEAD:
            return _too_large(431, f"The address and headers can have {MAX_HEAD >> 10} KiB.")
        host = headers.get("host", "").lower()
        if not (local := _LOOPBACK.fullmatch(host)):
            return errors.reply(403, "forbidden", "That is not this server.", "Use 127.0.0.1.")
        origin, cookie = f"http://{host}", f"backstory-{local[1] or 80}"
        is_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
        if headers.get("origin", origin) != origin or not (
            is_link or headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        ):
            return errors.reply(403, "forbidden", "Other pages may not use this server.")
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(bearer.strip(), self._token):
            return None
        if method == "GET" and _same(request.query_params.get("token", ""), self._token):
            rest = urlencode([p for p in request.query_params.multi_items() if p[0] != "token"])
            path = request.scope["raw_path"].decode("latin-1")
            trade = RedirectResponse(origin + path + (rest and f"?{rest}"), 303)
            trade.set_cookie(cookie, self._pass, httponly=True, samesite="lax")
            return trade
        # A browser names the origin of every write and socket.
        is_ours = method in ("GET", "HEAD") or "origin" in headers
        if is_ours and _same(request.cookies.get(cookie, ""), self._pass):
            client = request.scope["client"]
            if client and not ports.is_anothers(client, request.scope["server"]):
                return None
        why = "The token is missing or out of date."
        hint = "Open the address that `backstory serve` printed"
        refusal = (
            PlainTextResponse(f"{why}\n{hint}.", 401)
            if is_link
            else errors.reply(
                401, "unauthorized", why, f"{hint}, or send its token as a bearer token."
            )
        )
        refusal.headers["www-authenticate"] = "Bearer"
        return refusal


async def _with_whole_body(scope: Scope, receive: Receive) -> tuple[Receive, Response | None]:
    """The body is read here, so that no route can forget the limit, and chunks cannot pass it."""
    stated = int(Headers(scope=scope).get("content-length", 0))
    body = bytearray()
    last: Message = {"more_body": True}
    while last.get("more_body") and max(stated, len(body)) <= MAX_BODY:
        last = await receive()
        body += last.get("body", b"")
    if max(stated, len(body)) > MAX_BODY:
        return receive, _too_large(413, f"A body can have {MAX_BODY >> 20} MiB.")
    waiting = [{**last, "body": bytes(body)}]

    async def again() -> Message:
        return waiting.pop() if waiting else await receive()

    return again, None


def _head_size(scope: Scope) -> int:
    lines = sum(len(name) + len(value) for name, value in scope["headers"])
    return lines + len(scope["raw_path"]) + len(scope["query_string"])


def _too_large(status: int, limit: str) -> Response:
    return errors.reply(status, "too_large", f"The request is too large. {limit}", "Send less.")


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
