"""Finding the edits that hold a line, whichever file they were to."""

from tantivy import FieldType, Occur, Query

from backstory.index import text
from backstory.index.index import Index
from backstory.model import events as ev

_MOST_TERMS = 12


def edits_holding(index: Index, line: str, until: float, limit: int) -> list[int]:
    """The keys of the latest edits and tool calls that have the line's words in its order."""
    terms = text.analyzer(text.CODE).analyze(text.prepared(line))[:_MOST_TERMS]
    if len(terms) < 2:
        return []
    schema, searcher = index.fulltext.schema, index.fulltext.searcher()
    # A set of terms would first list every edit in the project.
    kinds = (Query.term_query(schema, text.TAGS, text.tag("kind", k)) for k in (ev.EDIT, ev.CALL))
    wanted = (
        Query.phrase_query(schema, text.CODE, [*terms]),
        Query.boolean_query([(Occur.Should, kind) for kind in kinds]),
        Query.range_query(schema, "time", FieldType.Integer, 0, int(min(until, 2**62))),
    )
    query = Query.boolean_query([(Occur.Must, each) for each in wanted])
    hits = searcher.search(query, limit, count=False, order_by_field="time").hits
    return [int(key or 0) for key in searcher.fast_field_values("key", [a for _, a in hits])]
