"""Which module draws an address, and which function takes a form.

To add a page, list in `PAGES` a function from a `Visit` and an `Address` to a `View`. It runs in a
thread, and builds its body with `tree.h`. Filters are links and forms that change the address. A
form that writes names a function in `ACTIONS`.
"""

import logging

from backstory.model.errors import BackstoryError, NotFound
from backstory.web.pages import (
    blame,
    entity,
    knowledge,
    overview,
    parts,
    people,
    session,
    session_list,
    teams,
    usage,
)
from backstory.web.pages.addresses import Address
from backstory.web.pages.view import Action, Page, View
from backstory.web.site import Site

PAGES: dict[str, Page] = {
    "": overview.view,
    "sessions": session_list.view,
    "knowledge": knowledge.view,
    "code": blame.view,
    "usage": usage.view,
    "people": people.view,
    "teams": teams.view,
}
_PAGES_OF_ONE: dict[str, Page] = {"sessions": session.view}
ACTIONS: dict[str, Action] = entity.ACTIONS | teams.ACTIONS


def view(site: Site, at: Address) -> View:
    page = (_PAGES_OF_ONE if at.id else PAGES).get(at.section)
    try:
        if page is None:
            raise NotFound(
                "There is no such page.", hint="Check the address, or search with Ctrl-K."
            )
        with site.visit() as visit:
            return page(visit, at)
    except Exception as error:
        return View("Not shown", parts.failure(explained(error)))


def explained(error: Exception) -> BackstoryError:
    """Even a fault is shown, or what was there would stay, and might since have been forgotten."""
    if isinstance(error, BackstoryError):
        return error
    logging.getLogger(__name__).error("A page failed.", exc_info=error)
    return BackstoryError("That is a fault in Backstory.", "`backstory serve` has printed it.")
