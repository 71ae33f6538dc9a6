"""`coding`'s daily token totals, and how they count beside calls that are known one by one."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import astuple, replace

from backstory.model.events import YEARS, Count, Tokens, id_from
from backstory.model.usage import calls
from backstory.model.usage.calls import DAILY, LONGEST_NAME, Call


class _Daily(Struct):
    date: dt.date
    agent: str | None = None
    model: str | None = None
    provider: str | None = None
    calls: Count | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    total_tokens: Count | None = None

    def tokens(self) -> Tokens:
        """Only the total shows whether the output already includes the reasoning."""
        counts = (self.input_tokens, self.output_tokens, self.cache_read_tokens)
        given = Tokens(*(count or 0 for count in (*counts, self.cache_write_tokens)))
        thought = self.reasoning_tokens or 0
        apart = (self.total_tokens or 0) - thought in (given.total, given.input + given.output)
        return given + Tokens(output=thought * apart)


class UsageFile(Struct):
    user_hash: str
    daily: list[_Daily]

    def totals(self, actor: str) -> list[Call]:
        """A day's row grows until the day is over, and each size is a record of its own."""
        found = []
        for row in self.daily:
            name = f"{DAILY} {self.user_hash} {row.date} {row.agent} {row.model} {row.provider}"
            if (tokens := row.tokens()).total and row.date.year in YEARS:
                noon = dt.datetime.combine(row.date, dt.time(12), dt.UTC)
                labels = (text[:LONGEST_NAME] for text in (actor, row.agent or "", row.model or ""))
                call = Call(id_from(f"{name} {tokens}"), noon, DAILY)
                call.actor, call.agent, call.model = labels
                call.response, call.tokens, call.whole_run = id_from(name), tokens, True
                call.count = row.calls or 1
                found.append(call)
        return found


def unexplained(totals: Sequence[Call], others: Iterable[Call]) -> dict[str, Call]:
    """What is left of one day's totals, by id, beyond that day's calls by the same people.

    The two may spell a model differently, so one model's excess comes off the others.
    """
    largest: dict[str, Call] = {}
    for total in totals:
        if total.size > largest.setdefault(total.response, total).size:
            largest[total.response] = total
    left = {total.id: _figures(total) for total in largest.values()}
    known = defaultdict[tuple[str, str, str], list[int]](lambda: [0] * 5)
    for call in calls.counted(others):
        if call.tokens and call.source in ("", calls.PROXY):
            sums = known[call.actor, call.agent, call.model]
            sums[:] = map(sum, zip(sums, _figures(call), strict=True))
    for same_model in (True, False):
        for total in sorted(largest.values(), key=lambda total: total.id):
            for (*who, model), sums in known.items():
                if who == [total.actor, total.agent] and same_model == (model == total.model):
                    for kind, taken in enumerate(map(min, sums, left[total.id])):
                        sums[kind] -= taken
                        left[total.id][kind] -= taken
    return {
        total.id: replace(total, count=max(1, left[total.id][0]), tokens=tokens)
        for total in largest.values()
        if (tokens := Tokens(*left[total.id][1:])).total
    }


def _figures(call: Call) -> list[int]:
    return [call.count, *astuple(call.tokens or Tokens())]
