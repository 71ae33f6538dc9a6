"""A list whose rows load as they come into view."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

_AROUND = 80


def around(index: int) -> range:
    """What is loaded together with it."""
    return range(max(0, index - _AROUND), index + _AROUND)


class Rows(Sequence[T | None]):
    """A row that is not loaded yet is None, and asking for it calls `wanted`."""

    def __init__(self, total: int, wanted: Callable[[int], None]) -> None:
        self.total, self.wanted = total, wanted
        self.loaded: dict[int, T] = {}
        self._coming = range(0)

    def __len__(self) -> int:
        return self.total

    def __getitem__(self, index: Any) -> Any:
        if not 0 <= index < self.total:
            raise IndexError(index)
        if index not in self.loaded and index not in self._coming:
            self._coming = around(index)
            self.wanted(index)
        return self.loaded.get(index)
