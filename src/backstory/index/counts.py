"""Figures for an overview, which decode next to nothing."""

from backstory.index.catalogue import Catalogue
from backstory.index.totals import LISTED


def sessions_by_day(catalogue: Catalogue, since: float) -> dict[str, int]:
    query = f"""SELECT date(started, 'unixepoch', 'localtime'), count(*) FROM sessions s
                WHERE started >= ? AND {LISTED} GROUP BY 1"""
    return dict(catalogue.db.execute(query, (since,)))


def knowledge(catalogue: Catalogue) -> int:
    """Without what is retired."""
    retired = int(catalogue.one("SELECT count(*) FROM knowledge WHERE retired"))
    return catalogue.knowledge_count() - retired
