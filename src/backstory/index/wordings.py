"""The catalogue's table of each entity's words, for filters and near-duplicates."""

from backstory.index.database import Database, as_json
from backstory.model.knowledge import wording

SCHEMA = "CREATE TABLE wordings (key INTEGER PRIMARY KEY, words TEXT, folded TEXT);"


def put(catalogue: Database, key: int, name: str, text: str) -> None:
    row = key, " ".join(wording.words_of(text)), f"{name} {text}".casefold()
    catalogue.db.execute("REPLACE INTO wordings VALUES (?, ?, ?)", row)


def alike(catalogue: Database, text: str) -> list[str]:
    """The ids of the entities that say nearly the same."""
    words = wording.words_of(text)
    missing = wording.most_missing(words)
    longest = sorted(words, key=len, reverse=True)[: missing + 2]
    query = """SELECT id, words FROM knowledge JOIN wordings USING (key) WHERE key IN (
                   SELECT w.key FROM json_each(?) CROSS JOIN wordings w WHERE instr(words, value)
                   GROUP BY w.key HAVING count(*) >= ?)"""
    wanted = as_json(longest), len(longest) - missing
    rows = catalogue.db.execute(query, wanted)
    return [id_ for id_, other in rows if wording.say_the_same(words, other.split())]
