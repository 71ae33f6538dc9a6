"""The dashboard's pages."""

from fastapi import FastAPI

from backstory.web.site import Site


def mount(app: FastAPI, site: Site) -> None:
    """Called after the API's routes are added, so it may take every other path."""
