"""A model's price, in a form that is quick to store and to apply."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from backstory.model.events import Tokens
from backstory.model.usage.calls import DAY

Rate = Annotated[float, Meta(ge=0, le=10**6)]


class Rates(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. A cache with no rate of its own costs as input does."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = None

    def cost(self, tokens: Tokens, long_cache: int = 0) -> float:
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        dearer = 0 if self.cache_write_1h is None else self.cache_write_1h - write
        return (
            tokens.input * self.input
            + tokens.output * self.output
            + tokens.cache_read * read
            + tokens.cache_write * write
            + long_cache * dearer
        ) / 1e6


class Tariff(Struct):
    rates: Rates
    above: int = -1
    """It applies to the whole of a call whose prompt is longer."""
    since: float = 0
    hours: tuple[int, int] = (0, DAY)
    """Each day's start, in seconds after midnight in UTC, and length."""


def rates(tariffs: list[Tariff], prompt: int, at: datetime) -> Rates | None:
    """The last tariff that fits the call decides."""
    seconds = at.timestamp()
    for tariff in reversed(tariffs):
        start, length = tariff.hours
        if prompt > tariff.above and seconds >= tariff.since and (seconds - start) % DAY < length:
            return tariff.rates
    return None
