"""The HTTP API. Its handlers parse, call a service and shape the answer."""

from fastapi import FastAPI

from backstory.web.api import coding, entities, history, machine, routing
from backstory.web.site import Site


def install(app: FastAPI, site: Site) -> None:
    routing.install(app, site, [history.route, entities.route, coding.route, machine.route])
