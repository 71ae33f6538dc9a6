"""What model calls cost: the user's own rates, else the list that ships with genai-prices.

That library takes longer to load than a report takes to run, so each model's price is kept.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, time
from fnmatch import fnmatchcase
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any

import msgspec

from backstory.config import settings
from backstory.config.home import home
from backstory.model.events import EPOCH, id_from
from backstory.model.usage import prices
from backstory.model.usage.calls import DAY, Call
from backstory.model.usage.prices import Rates, Tariff
from backstory.system import files

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# The model's maker first, then those who resell it under names of their own.
_SELLERS = (None, "github-copilot", "aws", "openrouter")

_Kept = tuple[str, dict[str, list[Tariff]]]


class Prices:
    def __init__(self) -> None:
        self._overrides = settings.load().prices
        library = PathFinder.find_spec("genai_prices")
        self._edition = str(
            [files.stamp_of(p) for p in (library and library.origin, __file__) if p]
        )
        self.version = msgspec.msgpack.encode((self._edition, self._overrides))
        """Changes whenever a price may have."""
        self._tariffs: dict[str, list[Tariff]] = {}

    def rates(self, model: str, prompt: int, at: datetime) -> Rates | None:
        """None if they are unknown. Many models charge more for a call with a long prompt."""
        if model not in self._tariffs:
            self._tariffs[model] = self._overridden(model) or self._listed(model)
        return prices.rates(self._tariffs[model], prompt, at)

    def for_call(self, call: Call) -> Rates | None:
        """A run's totals are no one long prompt, and so have the lowest tier's rates."""
        if not call.tokens:
            return None
        return self.rates(call.model, 0 if call.whole_run else call.tokens.prompt, call.ts)

    def _overridden(self, model: str) -> list[Tariff]:
        """The model's own name wins, and then the longest pattern."""
        name, given = model.lower(), {k.strip().lower(): v for k, v in self._overrides.items()}
        patterns = [name] if name in given else [p for p in given if fnmatchcase(name, p)]
        return [Tariff(given[max(patterns, key=len)])] if patterns else []

    def _listed(self, model: str) -> list[Tariff]:
        path, key, known = home() / "prices.cache", id_from(model), {}
        with suppress(msgspec.DecodeError):
            edition, kept = msgspec.msgpack.decode(files.read(path), type=_Kept)
            known = kept if edition == self._edition else {}
        if key not in known:
            listed = _find(model)
            known[key] = list(_tariffs(listed)) if listed else []
            with suppress(OSError):
                files.replace(path, msgspec.msgpack.encode((self._edition, known)), durable=False)
        return known[key]


def _find(model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    for name in (model, model.rpartition("/")[2]):
        for seller in _SELLERS:
            with suppress(LookupError):
                return get_snapshot().find_provider_model(name, None, seller, None)[1]
    return None


def _tariffs(model: "ModelInfo") -> Iterator[Tariff]:
    from genai_prices import types

    periods = model.prices
    if not isinstance(periods, list):
        periods = [types.ConditionalPrice(prices=periods)]
    for number, period in enumerate(periods):
        since, hours, rule = 0.0, (0, DAY), period.constraint if number else None
        if isinstance(rule, types.StartDateConstraint):
            since = datetime.combine(rule.start_date, time(), UTC).timestamp()
        elif isinstance(rule, types.TimeOfDateConstraint):
            start, end = (
                int(datetime.combine(EPOCH, at, at.tzinfo or UTC).timestamp())
                for at in (rule.start_time, rule.end_time)
            )
            hours = start, (end - start) % DAY
        for above, rates in _tiers(period.prices):
            yield Tariff(rates, above, since, hours)


def _tiers(price: "ModelPrice") -> Iterator[tuple[int, Rates]]:
    """None for a model that is listed with no price for tokens."""
    listed = {name: getattr(price, f"{name}_mtok") for name in Rates.__struct_fields__}
    if listed["input"] is None:
        return
    starts = {tier.start for value in listed.values() for tier in getattr(value, "tiers", ())}
    for above in sorted({-1, *starts}):
        rates = {name: _rate(v, above) for name, v in listed.items() if v is not None}
        yield above, Rates(**{"output": 0, **rates})


def _rate(value: Any, above: int) -> float:
    reached = [tier.price for tier in getattr(value, "tiers", ()) if tier.start <= above]
    return float(reached[-1] if reached else getattr(value, "base", value))
