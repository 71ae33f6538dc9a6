"""The catalogue's tables of each entity's words, for filters and near-duplicates."""

from backstory.index.database import EACH, Database, as_json
from backstory.model.knowledge import wording

SCHEMA = """
CREATE TABLE wordings (key INTEGER PRIMARY KEY, words TEXT, folded TEXT);
CREATE TABLE telling_words (word TEXT, key INTEGER, PRIMARY KEY (word, key)) WITHOUT ROWID;
"""


def put(catalogue: Database, key: int, name: str, text: str) -> None:
    words = wording.words_of(text)
    row = key, " ".join(words), f"{name} {text}".casefold()
    catalogue.db.execute("REPLACE INTO wordings VALUES (?, ?, ?)", row)
    telling = ((word, key) for word in wording.telling(words))
    catalogue.db.executemany("REPLACE INTO telling_words VALUES (?, ?)", telling)


def remove(catalogue: Database, key: int) -> None:
    words = catalogue.one("SELECT words FROM wordings WHERE key = ?", key) or ""
    query = f"DELETE FROM telling_words WHERE word IN {EACH} AND key = ?"
    catalogue.db.execute(query, (as_json(words.split()), key))
    catalogue.db.execute("DELETE FROM wordings WHERE key = ?", (key,))


def alike(catalogue: Database, text: str) -> list[str]:
    """The ids of the entities that say nearly the same."""
    words = wording.words_of(text)
    query = f"""SELECT id, words FROM knowledge JOIN wordings USING (key)
                WHERE key IN (SELECT key FROM telling_words WHERE word IN {EACH})"""
    rows = catalogue.db.execute(query, (as_json(wording.telling(words)),))
    return [id_ for id_, other in rows if wording.say_the_same(words, other.split())]
