"""Making a text index's files lose the words of its deleted documents.

Tantivy only marks a document as deleted, until a merge rewrites its segment. Its Python binding
cannot ask for a merge, so this brings one about: the merge policy joins any eight segments of one
level, and a large segment that is nearly empty draws all smaller ones into its own level.
"""

from pathlib import Path

import msgspec
import tantivy

from backstory.index import text
from backstory.model.errors import IndexDamaged

_HEAP = 100_000_000
_MERGED_AT, _LOWEST_LEVEL = 8, 10_000
_BLANK, _PADDING = text.tag("blank", "kept"), text.tag("blank", "padding")


class _Segment(msgspec.Struct):
    segment_id: str
    max_doc: int
    deletes: object = None


class _Meta(msgspec.Struct):
    segments: list[_Segment]


def expunge(index: tantivy.Index, folder: Path) -> int:
    """Returns the number of the last commit. Raises IndexDamaged if anything deleted may be left.

    It adds up to eight blank documents, which no search finds. They go when all are merged.
    """
    largest = max((s.max_doc for s in _segments(folder) if s.deletes), default=0)
    with index.writer(_HEAP, 1) as writer:
        if largest and all(s.max_doc <= max(largest, _LOWEST_LEVEL) for s in _segments(folder)):
            writer.delete_documents_by_term(text.TAGS, _BLANK)  # Their segments are merged anyway.
    padding = largest if largest > _LOWEST_LEVEL else 0
    for _ in range(_MERGED_AT):
        if not any(segment.deletes for segment in _segments(folder)):
            break
        with index.writer(_HEAP, 1) as writer:
            blank = _blank(_PADDING)
            for _ in range(padding):
                writer.add_document(blank)
            writer.delete_documents_by_term(text.TAGS, _PADDING)
            writer.add_document(_blank(_BLANK))
        padding = 0
    with index.writer(_HEAP, 1):
        pass  # A commit removes the files that the merge replaced.
    clean = {s.segment_id.replace("-", "") for s in _segments(folder) if not s.deletes}
    if any(path.stem not in clean for path in folder.glob("[0-9a-f]*")):
        raise IndexDamaged("The index still holds words that were deleted.")
    return text.opstamp(folder)


def _blank(tag: str) -> tantivy.Document:
    return text.document(text.TAGS, "", tag, 0, 0)


def _segments(folder: Path) -> list[_Segment]:
    return msgspec.json.decode((folder / "meta.json").read_bytes(), type=_Meta).segments
