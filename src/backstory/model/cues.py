"""The dates and the people that a question names."""

import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from itertools import islice

from msgspec import Struct

# Things are talked about for a while after the day on which they happened.
_TOLD_WITHIN = timedelta(days=7)
_YEARS_BACK = 10
_MOST = 64
_CONTEXT = 40
_OPENING = r"(?i)(?:(day|week|weekend|month|year)s? +)?\b(since|after|before|until) +$"
_MONTHS = """january february march april may june july august september october november
    december""".split()
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()
_BEFORE_A_MONTH = r"(?i)(?:(?:in|since|before|after|until|during|of|last|early|late) |mid-)\Z"
_ALSO_VERBS = frozenset(("will", "may"))
_DAYS_IN = {"day": 1, "week": 7, "month": 31, "year": 366}
_NUMBERS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "few": 4}
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?"
_NAMED = (
    rf"(?i)\b(?:{_DAY}\s+(?:of\s+)?)?({'|'.join(_MONTHS)})\b(?:\s+{_DAY}\b)?(?:,?\s*(\d{{4}}))?"
)
_COUNT = rf"(\d{{1,3}}|{'|'.join(_NUMBERS)})"
_UNIT = "(day|week|month|year)"
_RELATIVE = (
    rf"(?i)\b(?:(today|yesterday|recently|lately)|(this|last|past) (week|month|year)"
    rf"|(?:last|past) {_COUNT} {_UNIT}s|{_COUNT} {_UNIT}s? ago"
    rf"|(?:on |last |(?<=since ))({'|'.join(_WEEKDAYS)}))\b"
)


class Cues(Struct, frozen=True):
    subject: str
    """The question without its relative dates, which are no words to look for."""
    periods: tuple[tuple[int, int], ...] = ()
    """Unix times, the end excluded."""
    actors: frozenset[str] = frozenset()
    is_relative: bool = False
    """The last period is one like "yesterday"."""

    def __bool__(self) -> bool:
        return bool(self.periods or self.actors)

    def rest(self) -> str:
        """The question without its dates and names."""
        names = {name for actor in self.actors for name in _names(actor)}
        words = re.findall(r"\w[\w.-]*\w|\w", re.sub(_NAMED, " ", self.subject).casefold())
        return " ".join(
            word for word in words if word not in names and not re.match(r"\d{4}-", word)
        )

    def all_met_by(self, actor: str, seconds: float) -> bool:
        return 0 < self.met_by(actor, seconds) == bool(self.periods) + bool(self.actors)

    def met_by(self, actor: str, seconds: float) -> int:
        return (actor in self.actors) + any(start <= seconds < end for start, end in self.periods)


def cues_in(question: str, today: date, actors: Iterable[str]) -> Cues:
    days = [*_named_days(question, today)]
    for match in re.finditer(_RELATIVE, question):
        span = _relative_days(match, today)
        days.append(_open_ended(question[: match.start()], *span, today) or span)
    words = set(re.findall(r"\w[\w.-]*\w", question.casefold()))
    named = {actor for actor in actors if not words.isdisjoint(_names(actor))}
    periods = tuple((_midnight(start), _midnight(end)) for start, end in days[:_MOST])
    return Cues(
        re.sub(_RELATIVE, " ", question).strip(" ?") or question,
        periods,
        frozenset(named),
        bool(re.search(_RELATIVE, question)),
    )


def _names(actor: str) -> set[str]:
    """`Ana Silva` and `ana.silva@example.com` both answer to Ana and to Silva."""
    name = actor.casefold().partition("@")[0]
    return {name, *(part for part in re.split(r"[\s._-]+", name) if len(part) > 2)} - _ALSO_VERBS


def _midnight(day: date) -> int:
    return int(datetime.combine(day, time()).timestamp())


def _month_after(year: int, month: int) -> date:
    return date(year + month // 12, month % 12 + 1, 1)


def _open_ended(before: str, start: date, end: date, today: date) -> tuple[date, date] | None:
    """What "since" or "before" makes of the days after it. "The week before" is no such thing."""
    word = re.search(_OPENING, before[-_CONTEXT:])
    if not word or word[1]:
        return None
    first, last = date(1972, 1, 1), max(today, end) + timedelta(1)
    spans = {"since": (start, last), "after": (end, last), "before": (first, start)}
    return spans.get(word[2].lower(), (first, end))


def _named_days(question: str, today: date) -> Iterator[tuple[date, date]]:
    found = [
        (question[: match.start()], [int(match[1])], int(match[2]), match[3])
        for match in islice(re.finditer(r"\b(\d{4})-(\d\d)(?:-(\d\d))?\b", question), _MOST)
    ]
    for match in islice(re.finditer(_NAMED, question), _MOST):
        day, name, year = match[1] or match[3], match[2], match[4]
        before = question[: match.start()]
        is_a_verb_too = name.lower() in ("may", "march") and not (day or year)
        if is_a_verb_too and not re.search(_BEFORE_A_MONTH, before[-_CONTEXT:]):
            continue
        years = [int(year)] if year else [*range(today.year, today.year - _YEARS_BACK - 1, -1)]
        found.append((before, years, _MONTHS.index(name.lower()) + 1, day))
    for before, years, month, day in found:
        for year in (year for year in years if 1971 < year < 9000):
            try:
                start = date(year, month, int(day or 1))
            except ValueError:
                continue
            end = start + timedelta(1) if day else _month_after(year, month)
            if not (span := _open_ended(before, start, end, today)):
                yield start, end + _TOLD_WITHIN
            elif start <= today or len(years) == 1:
                yield span
                break


def _relative_days(match: re.Match[str], today: date) -> tuple[date, date]:
    word, which, unit, count, span, ago, ago_unit, weekday = (
        (g or "").lower() for g in match.groups()
    )
    tomorrow = today + timedelta(1)

    def back(number: str, of: str) -> date:
        return today - timedelta(min(15_000, (_NUMBERS.get(number) or int(number)) * _DAYS_IN[of]))

    if word or weekday:
        if word in ("recently", "lately"):
            return today - timedelta(14), tomorrow
        days = (
            (today.weekday() - _WEEKDAYS.index(weekday) - 1) % 7 + 1
            if weekday
            else word == "yesterday"
        )
        return today - timedelta(days), tomorrow - timedelta(days)
    if count:
        return back(count, span), tomorrow
    if ago:
        slack = timedelta(_DAYS_IN[ago_unit] // 2 + 1)
        return back(ago, ago_unit) - slack, back(ago, ago_unit) + slack
    if which == "past":
        return back("a", unit), tomorrow

    def start_of(day: date) -> date:
        if unit == "week":
            return day - timedelta(day.weekday())
        return day.replace(day=1, month=day.month if unit == "month" else 1)

    if which == "this":
        return start_of(today), tomorrow
    # People say "last week" for the last seven days too.
    return start_of(start_of(today) - timedelta(1)), today if unit == "week" else start_of(today)
