"""Every failure has the shape that `--json` gives it, and a status that fits."""

import msgspec
from starlette.responses import Response


def reply(status: int, kind: str, message: str, hint: str = "") -> Response:
    message, hint = (text.encode(errors="replace").decode() for text in (message, hint))
    body = {"success": False, "error": {"kind": kind, "message": message, "hint": hint}}
    return Response(msgspec.json.encode(body), status, media_type="application/json")
