"""Every failure has the shape that `--json` gives it, and a status that fits."""

from http import HTTPStatus

import msgspec
from fastapi.exceptions import RequestValidationError
from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.responses import Response

from backstory.model import errors
from backstory.model.errors import BackstoryError

MEANINGS = {
    400: "A value is wrong, or the project is read-only.",
    401: "The token is missing or out of date.",
    403: "The Host or the Origin is not this server's.",
    404: "There is no such thing, or it is outside the selection.",
    409: "A setting or a store on this machine needs attention first.",
    413: "The body is too large.",
    431: "The address or the headers are too large.",
    500: "The disk, git or Backstory itself failed.",
    503: "Another command is changing that project. Try again.",
}
_STATUSES = {
    400: (errors.BadUsage, errors.BadRecord),
    404: (errors.NotFound,),
    409: (errors.BadSettings, errors.NotSetUp, errors.NewerFormat),
    503: (errors.Busy,),
}


class Problem(Struct):
    kind: str
    message: str
    hint: str


class Failure(Struct):
    success: bool
    error: Problem


def reply(status: int, kind: str, message: str, hint: str = "") -> Response:
    message, hint = (text.encode(errors="replace").decode() for text in (message, hint))
    body = msgspec.json.encode(Failure(False, Problem(kind, message, hint)))
    return Response(body, status, media_type="application/json")


async def handle(_request: object, error: Exception) -> Response:
    if isinstance(error, BackstoryError):
        status = next((code for code, kinds in _STATUSES.items() if isinstance(error, kinds)), 500)
        return reply(status, error.kind, error.message, error.hint)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))[:200]
        hint = "See /docs. Send a body as application/json."
        return reply(400, "usage", f"{where}: {first['msg']}.", hint)
    if isinstance(error, HTTPException):
        kind = "not_found" if error.status_code == HTTPStatus.NOT_FOUND else "usage"
        answer = reply(error.status_code, kind, f"{error.detail}.", "See /docs.")
        answer.headers.update(error.headers or {})
        return answer
    return reply(500, "fault", "Backstory has a fault.", "The server's terminal shows where.")
