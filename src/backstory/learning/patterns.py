"""Patterns that are compiled on first use. All of them together take longer than a `recall`."""

import re
from typing import Any, cast


class _Lazy:
    def __init__(self, text: str) -> None:
        self._source = text

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(re.compile(self._source), name))
        return found


def pattern(text: str) -> re.Pattern[str]:
    return cast(re.Pattern[str], _Lazy(text))
