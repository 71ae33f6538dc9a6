"""A store's index: a catalogue and a full-text index that are committed together."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from backstory.index.catalogue import Catalogue
from backstory.model.errors import IndexDamaged
from backstory.system import files

if TYPE_CHECKING:
    import tantivy


class Index:
    def __init__(self, folder: Path, create: bool = False) -> None:
        self.folder = folder
        if create:
            from backstory.index import text

            text.create(folder / "text")
        with damage_detected():
            self.catalogue = Catalogue(folder / "catalogue.db", create)

    @cached_property
    def fulltext(self) -> "tantivy.Index":
        from backstory.index import text

        with damage_detected():
            return text.open_index(self.folder / "text")

    def check_halves_agree(self) -> None:
        """A crash between the two commits leaves them apart. Only meaningful under the lock."""
        with damage_detected():
            meta = msgspec.json.decode((self.folder / "text/meta.json").read_bytes())
            if meta["opstamp"] != (self.catalogue.fact("opstamp") or 0):
                raise IndexDamaged("The last change to the index did not finish.")

    def move_without_traces(self, folder: Path) -> None:
        """Leave behind every byte of what was deleted. Raises IndexDamaged if it cannot."""
        from backstory.index.expunging import expunge

        catalogue = self.catalogue
        catalogue.set_fact("opstamp", expunge(self.fulltext, self.folder / "text"))
        catalogue.calls.drop_sums()
        catalogue.db.commit()
        folder.mkdir()
        catalogue.copy_to(folder / "catalogue.db")
        (self.folder / "text").rename(folder / "text")

    def close(self) -> None:
        self.catalogue.db.close()


@contextmanager
def damage_detected() -> Iterator[None]:
    """Turn the ways in which the two libraries report a broken file into one error."""
    try:
        yield
    except (sqlite3.DatabaseError, msgspec.DecodeError, ValueError, FileNotFoundError) as error:
        if files.lacks_room(error) or isinstance(error, UnicodeEncodeError) or _is_bug(error):
            raise
        raise IndexDamaged(f"The index is damaged: {error}") from None
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise IndexDamaged(f"The index is damaged: {error}") from None


def _is_bug(error: Exception) -> bool:
    """Tantivy has no error of its own, so only the place tells its ValueError from any other."""
    from traceback import walk_tb

    modules = [frame.f_globals["__name__"] for frame, _ in walk_tb(error.__traceback__)]
    deepest = next((name for name in modules[:0:-1] if name.startswith("backstory.")), "")
    return type(error) is ValueError and not deepest.startswith(f"{__package__}.")
