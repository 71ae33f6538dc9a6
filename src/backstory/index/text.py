"""How text becomes terms, the same way for documents and for queries."""

import re
import unicodedata
from functools import cache
from pathlib import Path

import msgspec
import tantivy
from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

from backstory.model import events as ev
from backstory.system import files

PROSE, CODE, TAGS = "prose", "code", "tags"
TURN = "turn"
"""Of a prompt or an answer: the key of its turn's prompt, if that is in the same file."""
PROSE_KINDS = frozenset((ev.PROMPT, ev.ANSWER, ev.REASONING, ev.NOTE, ev.TITLE, ev.KNOWLEDGE))
GAP = "\u200b"

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul do not put spaces between all words, so each
# character is a term, and words are found as phrases.
_UNSPACED = (
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]+"
)
_LATIN_OR_SYMBOL = bytes(range(0xE0)) + b"\xe2"


@cache
def unspaced() -> re.Pattern[str]:
    return re.compile(_UNSPACED)


def field_of(kind: str) -> str:
    return PROSE if kind in PROSE_KINDS else CODE


def prepared(text: str) -> str:
    if text.isascii():
        return text
    text = unicodedata.normalize("NFC", text)
    # Most text that is not ASCII has only accents, arrows and dashes, and this finds out fastest.
    if not text.encode().translate(None, _LATIN_OR_SYMBOL):
        return text
    return unspaced().sub(lambda run: GAP + GAP.join(run[0]) + GAP, text)


@cache
def analyzer(field: str) -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple())
    for step in (Filter.remove_long(130), Filter.lowercase(), Filter.ascii_fold()):
        builder = builder.filter(step)
    # Stemming doubles the cost of indexing, and tool text is most of the bytes.
    return (builder.filter(Filter.stemmer("english")) if field == PROSE else builder).build()


def create(folder: Path) -> None:
    folder.mkdir(parents=True)
    builder = tantivy.SchemaBuilder()
    builder.add_text_field(PROSE, tokenizer_name=PROSE)
    builder.add_text_field(CODE, tokenizer_name=CODE)
    builder.add_text_field(TAGS, tokenizer_name="whitespace", index_option="basic")
    builder.add_integer_field("key", fast=True)
    builder.add_integer_field("time", fast=True)
    builder.add_integer_field(TURN, fast=True)
    tantivy.Index(builder.build(), str(folder))


def open_index(folder: Path) -> tantivy.Index:
    index = tantivy.Index.open(str(folder))
    index.config_reader("manual")
    for field in (PROSE, CODE):
        index.register_tokenizer(field, analyzer(field))
    return index


def tag(name: str, value: object) -> str:
    """One term for a filter. A single field of tags costs less to fill than a field for each."""
    return f"{name}={'+'.join(str(value)[:400].split())}"


def document(field: str, body: str, tags: str, key: int, seconds: int) -> tantivy.Document:
    made = tantivy.Document()
    made.add_text(field, body)
    made.add_text(TAGS, tags)
    made.add_integer("key", key)
    made.add_integer("time", seconds)
    return made


def opstamp(folder: Path) -> int:
    """The number of an index's last commit."""
    meta = files.read(folder / "meta.json")
    return int(msgspec.json.decode(meta)["opstamp"]) if meta else 0
