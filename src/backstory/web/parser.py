"""Uvicorn's quick HTTP parser, which by itself would keep a head of any size in memory."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from backstory.web.guard import MAX_BODY


class BoundedProtocol(HttpToolsProtocol):
    """The guard gives a proper refusal to a head that is too large but ends before this limit."""

    _head: int | None = 0
    """How many bytes have come with no end to the head. None while a body is read."""

    def data_received(self, data: bytes | memoryview) -> None:
        if self._head is not None:
            self._head += len(data)
        super().data_received(data)
        if (self._head or 0) > MAX_BODY and not self.transport.is_closing():
            self.send_400_response("The headers are too large.")

    def on_headers_complete(self) -> None:
        self._head = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head = 0
        super().on_message_complete()
