"""Finding the edits that hold a line, whichever file they were to."""

from datetime import UTC, datetime

from tantivy import Occur, Query

from backstory.index import text
from backstory.index.catalogue import Filters
from backstory.index.index import Index
from backstory.index.keywords import restrictions
from backstory.model import events as ev

_MOST_TERMS = 12
_LAST = datetime(ev.YEARS.stop, 1, 1, tzinfo=UTC).timestamp()


def edits_holding(index: Index, line: str, until: float, limit: int) -> list[int]:
    """The keys of the latest edits and tool calls that have the line's words in its order."""
    terms = text.analyzer(text.CODE).analyze(text.prepared(line))[:_MOST_TERMS]
    if len(terms) < 2:
        return []
    schema, searcher = index.fulltext.schema, index.fulltext.searcher()
    end = datetime.fromtimestamp(min(until + 1, _LAST), UTC)
    wanted = (
        Query.phrase_query(schema, text.CODE, [*terms]),
        *restrictions(schema, index.catalogue, Filters(kinds=(ev.EDIT, ev.CALL), until=end)),
    )
    query = Query.boolean_query([(Occur.Must, each) for each in wanted])
    hits = searcher.search(query, limit, count=False, order_by_field="time").hits
    return [int(key or 0) for key in searcher.fast_field_values("key", [a for _, a in hits])]
