"""Searching while the query is still being typed: by keyword, with its last word unfinished."""

import re
from collections.abc import Sequence

from backstory.index.catalogue import Filters
from backstory.index.completion import completions
from backstory.index.text import unspaced
from backstory.services import upkeep
from backstory.services.project import Project
from backstory.services.searching import search
from backstory.services.searching.candidates import Hit

MOST = 40


def hits(scope: Sequence[Project], typed: str, filters: Filters) -> list[Hit]:
    """Each session's best passage, unless the filters name a session or a kind."""
    by_session = not (filters.session or filters.kinds)
    text = _completed(scope, typed)
    return search.search(scope, search.Query(text, filters, MOST, by_session, keyword=True)).hits


def _completed(scope: Sequence[Project], typed: str) -> str:
    # A word may have several parts, as `max_ret` has. A single letter could be anything.
    before, _, word = typed.rpartition(" ")
    last = re.fullmatch(r"(\S*?)([^\W_]{2,})", word) if len(word) < 200 else None
    # Scripts without spaces are indexed by character, and need no completing.
    if not last or unspaced().search(word):
        return typed
    head, begun = last.groups()
    words = [w for p in scope for w in upkeep.read(p, lambda index: completions(index, begun))]
    return " ".join([before, *(head + ending for ending in words or [begun])])
