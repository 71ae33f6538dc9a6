"""Requests to a Mubit service or a hub, which is trusted with nothing but its own key."""

import random
import sys
import time
from collections.abc import Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar

import msgspec

from backstory.model import addresses
from backstory.model.errors import RemoteFailed
from backstory.model.events import UNREADABLE
from backstory.model.mubit import mubit_wire as wire

# Half of httpx's import is its optional command line, which it does without if this one fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
import httpx  # noqa: E402

T = TypeVar("T")

LARGEST_REPLY = 128 * 2**20
NO_ROUTE = (404, 405, 410, 501)
_TRANSIENT = (408, 429, 500, 502, 503, 504)
_TRIES = 6
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 60
_DEADLINE = 300
_WAITING = "Your work is waiting."


class Refused(RemoteFailed):
    """It answered, and asking again would not help."""

    def __init__(self, message: str, hint: str, status: int = 0) -> None:
        super().__init__(message, hint)
        self.status = status


class Unsure(RemoteFailed):
    """The request may have been carried out."""


class TooLong(RemoteFailed):
    pass


def pause(attempt: int) -> None:
    time.sleep(min(5, _FIRST_PAUSE * 2**attempt) * random.uniform(0.8, 1.2))


class Client:
    """No redirect is followed, and no error holds the key."""

    def __init__(self, endpoint: str, key: str, timeout: float = 45) -> None:
        self.endpoint, self._key = addresses.endpoint(endpoint), key
        self.server_time: datetime | None = None
        """By its own clock, at its last reply."""
        # Naming a transport turns off the environment's proxies, which are not on this machine.
        transport = None
        if addresses.is_loopback(self.endpoint):
            transport = httpx.HTTPTransport(verify=self.endpoint.startswith("https:"))
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {key}", "Content-Type": "application/json"},
            timeout=httpx.Timeout(timeout, connect=10),
            transport=transport,
        )

    def close(self) -> None:
        self._http.close()

    def whoami(self) -> wire.WhoAmI | None:
        """None if it is no hub."""
        try:
            return self.call(wire.WHOAMI, None, wire.WhoAmI)
        except Refused as error:
            if error.status == 401 or 300 <= error.status < 400:
                raise
            return None

    def check_health(self) -> None:
        """Any web server answers 404 for a run, as Mubit may. Only Mubit answers this."""
        status, data, _ = self._send(wire.HEALTH, None, None)
        if status != 200:
            raise Refused(self._said(status, data), "Check that it is Mubit's address.", status)

    def query(self, request: wire.QueryRequest) -> wire.QueryReply:
        try:
            return self.call(wire.QUERY, request, wire.QueryReply)
        except Refused as error:
            if error.status != 403 or request.mode != wire.DIRECT:
                raise
        # An instance may forbid direct mode, which says nothing about the key.
        return self.query(msgspec.structs.replace(request, mode=wire.ROUTED))

    def call(
        self,
        path: str,
        body: object,
        reply: type[T],
        query: Mapping[str, str] | None = None,
        repeatable: bool = True,
    ) -> T:
        """A GET if there is no body. Raises Unsure at once for what is not `repeatable`."""
        content = None if body is None else msgspec.json.encode(body)
        attempt = 0
        while True:
            try:
                status, data, retry_after = self._send(path, content, query)
                if status not in _TRANSIENT:
                    return self._decoded(status, data, reply)
                kind = RemoteFailed if status == 429 else Unsure
                failure = kind(self._said(status, data), f"Try again later. {_WAITING}")
            except Unsure as error:
                failure, retry_after = error, 0
            attempt += 1
            hopeless = attempt == _TRIES or retry_after > _LONGEST_PAUSE
            if hopeless or (isinstance(failure, Unsure) and not repeatable):
                raise failure
            time.sleep(retry_after)
            pause(attempt - 1)

    def safe(self, text: str) -> str:
        """The server's words, which may echo a request."""
        return " ".join(text.replace(self._key, "[key]")[:300].split()).rstrip(".")

    def _send(
        self, path: str, content: bytes | None, query: Mapping[str, str] | None
    ) -> tuple[int, bytes, int]:
        method, deadline = "GET" if content is None else "POST", time.monotonic() + _DEADLINE
        data = bytearray()
        try:
            url = self.endpoint + path
            with self._http.stream(method, url, content=content, params=query) as response:
                for chunk in response.iter_bytes():
                    data += chunk
                    if len(data) > LARGEST_REPLY or time.monotonic() > deadline:
                        raise TooLong(
                            f"{self.endpoint} sent a reply too long to take in.",
                            hint=f"The limits are {LARGEST_REPLY >> 20} MiB and {_DEADLINE} s.",
                        )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cut = (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)
            cause = self.safe(str(error) or repr(error))
            raise (Unsure if isinstance(error, cut) else RemoteFailed)(
                f"{self.endpoint} cannot be reached: {cause}.",
                hint=f"Try again when it is reachable. {_WAITING}",
            ) from None
        try:
            self.server_time = parsedate_to_datetime(response.headers.get("Date", ""))
        except (ValueError, OverflowError):
            self.server_time = None
        retry_after = response.headers.get("Retry-After", "")[:9]
        return response.status_code, bytes(data), int(retry_after) if retry_after.isdecimal() else 0

    def _decoded(self, status: int, data: bytes, reply: type[T]) -> T:
        if status >= 300:
            hint = "Check the address with `backstory status`."
            if status < 400:
                hint = "No redirect is followed. Give the new address to `init --mubit-endpoint`."
            elif status in (401, 403):
                hint = (
                    f"Give a key for this project to `backstory init --mubit-api-key`. {_WAITING}"
                )
            raise Refused(self._said(status, data), hint, status)
        try:
            return msgspec.json.decode(data, type=reply, strict=False)
        except UNREADABLE:
            raise Refused(
                f"{self.endpoint} does not answer as Mubit does.", "Check its address."
            ) from None

    def _said(self, status: int, data: bytes) -> str:
        try:
            words = msgspec.json.decode(data, type=wire.Failure).error
        except UNREADABLE:
            words = data.decode(errors="replace")
        return f"{self.endpoint} answered {status}: {self.safe(words) or 'no reason given'}."
