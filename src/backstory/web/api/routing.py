"""Making routes of plain functions, and the OpenAPI document that describes them.

Answers are msgspec structs, as the services give them, so their schemas come from msgspec too.
"""

import asyncio
import inspect
from collections.abc import Callable, Coroutine, Sequence
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from fastapi import FastAPI, Query
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import ValidationError, create_model
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from backstory.web import errors
from backstory.web.site import Site

F = TypeVar("F", bound=Callable[..., Any])

_TEAMS = inspect.Parameter(
    "teams",
    inspect.Parameter.KEYWORD_ONLY,
    default=[],
    annotation=Annotated[
        list[str],
        Query(description="Teams or project ids, as `a,b`. By default, the active selection."),
    ],
)
_METHODS = ["DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "QUERY", "TRACE"]


class Route(NamedTuple):
    method: str
    path: str
    status: int
    tag: str
    quick_if: str
    handler: Callable[..., Any]


class Routes(list[Route]):
    """A decorator. A handler runs in a thread; one that takes `visit` is scoped by `?teams=`."""

    def __init__(self, tag: str) -> None:
        self.tag = tag

    def __call__(
        self, method: str, path: str, status: int = 200, quick_if: str = ""
    ) -> Callable[[F], F]:
        """`quick_if` names a flag with which the handler takes only milliseconds."""

        def add(handler: F) -> F:
            self.append(Route(method, path, status, self.tag, quick_if, handler))
            return handler

        return add


class _QuickRoute(APIRoute):
    """Checks the query in one call. A parameter at a time would add a fifth to a search."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        fields: dict[str, Any] = {
            name: (each.annotation, ... if each.default is each.empty else each.default)
            for name, each in inspect.signature(self.endpoint).parameters.items()
        }
        model = create_model("Query", **fields)

        async def handle(request: Request) -> Response:
            query = request.query_params
            try:
                given = model.model_validate({**query, _TEAMS.name: query.getlist(_TEAMS.name)})
            except ValidationError as error:
                found = [each | {"loc": ("query", *each["loc"])} for each in error.errors()]
                raise RequestValidationError(found) from None
            answer: Response = await self.endpoint(**vars(given))
            return answer

        return handle


def install(app: FastAPI, site: Site, groups: Sequence[Routes]) -> None:
    routes = [route for group in groups for route in group]
    for route in routes:
        summary, _, more = (inspect.getdoc(route.handler) or "").partition("\n\n")
        app.router.add_api_route(
            route.path,
            _endpoint(route, site),
            methods=[route.method],
            operation_id=route.handler.__name__,
            status_code=route.status,
            tags=[route.tag],
            summary=summary,
            description=more,
            route_class_override=_QuickRoute if route.quick_if else None,
        )
    ours = [route for route in app.routes if isinstance(route, APIRoute)]

    async def unknown(request: Request) -> Response:
        """Or the pages would answer, in HTML."""
        found = (r for r in ours if r.path_regex.match(request.scope["path"]))
        if allowed := sorted({method for r in found for method in r.methods or ()}):
            raise HTTPException(405, headers={"allow": ", ".join(allowed)})
        raise HTTPException(404, "There is no such route")

    for path in ("/api/{rest:path}", "/health"):
        app.add_route(path, unknown, _METHODS, include_in_schema=False)
    app.openapi = cache(lambda: _document(app, ours, routes))  # type: ignore[method-assign]


def _endpoint(route: Route, site: Site) -> Callable[..., Any]:
    parameters = dict(inspect.signature(route.handler).parameters)
    is_scoped = bool(parameters.pop("visit", None))

    async def endpoint(teams: Sequence[str] = (), **given: Any) -> Response:
        run = site.run_quick if given.get(route.quick_if) else site.run
        try:
            body = await run(
                lambda visit: msgspec.json.encode(route.handler(*[visit] * is_scoped, **given)),
                teams,
            )
        except asyncio.CancelledError:  # Uvicorn would log it as a fault.
            return errors.reply(503, "busy", "The server is stopping.", "Start it again.")
        return Response(body, route.status, media_type="application/json")

    shown = inspect.Signature([*parameters.values(), *[_TEAMS] * is_scoped])
    endpoint.__signature__ = shown  # type: ignore[attr-defined]
    return endpoint


def _document(app: FastAPI, known: Sequence[APIRoute], routes: Sequence[Route]) -> dict[str, Any]:
    document = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=known
    )
    types = [errors.Failure, *(inspect.signature(r.handler).return_annotation for r in routes)]
    (failure, *answers), schemas = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )

    def answer(description: str, schema: object) -> dict[str, Any]:
        return {"description": description, "content": {"application/json": {"schema": schema}}}

    failures = {str(code): answer(text, failure) for code, text in errors.MEANINGS.items()}
    for route, schema in zip(routes, answers, strict=True):
        operation = document["paths"][route.path.replace(":path}", "}")][route.method.lower()]
        operation["responses"] = {str(route.status): answer("Done.", schema), **failures}
    components = document["components"]
    del components["schemas"]["HTTPValidationError"], components["schemas"]["ValidationError"]
    components["schemas"] |= schemas
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"token": []}]}
