"""Tokens and estimated cost, over time and by whom."""

from collections import defaultdict
from datetime import date, datetime, time, timedelta

from backstory.index.catalogue import Filters
from backstory.model.display import rounded
from backstory.services.browsing import listing
from backstory.services.usage import usage
from backstory.services.usage.usage import Figures, Report, Row
from backstory.services.usage.usage_text import BY_TEAM, ESTIMATE, cost, dollars, gaps
from backstory.web.pages import charts, parts
from backstory.web.pages.addresses import Address
from backstory.web.pages.tree import Content, Node, h, slot
from backstory.web.pages.view import View
from backstory.web.site import Visit

_BY = {"": "Model", "actor": "Person", "agent": "Agent", "project": "Project", "team": "Team"}
_DAYS = {"": "All time", "90": "90 days", "30": "30 days", "7": "7 days"}
_MEASURES = {"": "Cost", "tokens": "Tokens"}
_COLUMNS = ("Calls", "Input", "Output", "Cache read", "Cache write", "Cost")
_ROWS, _LONGEST, _NONE = 50, 3 * 366, "(none)"
_BY_DAY, _BY_WEEK = 92, 371
_COLOURED = parts.TONES - 1


def view(visit: Visit, at: Address) -> View:
    by = at["by"] if at["by"] and at["by"] in _BY else "model"
    days = at.number("days") if at["days"] in _DAYS else 0
    since = datetime.combine(date.today() - timedelta(days - 1), time()) if days else None
    filters = Filters(actor=at["person"] or None, since=since and since.astimezone())
    report = usage.report(visit.scope, [by], filters)
    people = parts.choice("person", at["person"], listing.actors(visit.scope), "Everyone")
    top: list[Content] = [
        parts.heading("Usage", ESTIMATE),
        h(
            ".toolbar",
            parts.tabs(at, "days", _DAYS),
            parts.filters(at, people, kept=("days", "by", "measure")),
        ),
    ]
    over_time = usage.report(visit.scope, ["month", by], filters)
    months = [_date(row) for row in over_time.rows]
    months = [month for month in months if (months[-1] - month).days < _LONGEST]
    # The first month's usage may begin on its last day.
    if not months or (months[-1] - months[0]).days <= _BY_WEEK + 31:
        over_time = usage.report(visit.scope, ["day", by], filters)
    if not (report.rows and over_time.rows):
        advice = "Choose a longer period." if days else "It is read from sessions, once imported."
        return View("Usage", [top, parts.empty("No usage here", advice)])
    by_tokens = at["measure"] == "tokens" or not report.total.cost_usd
    names = [row.labels[0] or _NONE for row in report.rows]
    title, chart = _chart(over_time, names, by_tokens, since and since.date())
    choices = parts.tabs(at, "measure", _MEASURES), parts.tabs(at, "by", _BY)
    body: list[Content] = [
        top,
        _totals(report.total),
        parts.card(
            title,
            h(".chart", slot("usage")),
            _table(at, report, _BY.get(by, _BY[""]), names),
            beside=h(".toolbar", choices),
        ),
        h("p.note", parts.with_commands(" ".join([BY_TEAM] * (by == "team") + gaps(report)))),
    ]
    return View("Usage", body, {"usage": chart})


def _totals(total: Figures) -> Node:
    read = total.cache_read or 0
    prompts = read + (total.input or 0) + (total.cache_write or 0)
    return h(
        ".figures",
        parts.figure("Estimated cost", cost(total)),
        parts.figure("Tokens", rounded(total.tokens), f"{rounded(total.output or 0)} of output"),
        parts.figure("Model calls", f"{total.calls:,}"),
        parts.figure("Read from cache", f"{read / (prompts or 1):.0%}", "of all input"),
    )


def _chart(
    over_time: Report, names: list[str], by_tokens: bool, since: date | None
) -> tuple[str, charts.Options]:
    """What it is a chart of, and the chart. Periods with no usage keep their place."""
    rows = [(_date(row), row) for row in over_time.rows]
    last = max(rows[-1][0], date.today()) if since else rows[-1][0]
    rows = [(day, row) for day, row in rows if (last - day).days < _LONGEST]
    first = since or rows[0][0]
    span = (last - first).days + 1
    period = "day" if span <= _BY_DAY else "week" if span <= _BY_WEEK else "month"
    starts = dict.fromkeys(_start(first + timedelta(n), period) for n in range(span))
    periods = {
        day: f"{day:%b %Y}" if period == "month" else f"{day.day} {day:%b %Y}" for day in starts
    }
    labels = [*names[:_COLOURED], *["Others"] * (len(names) > _COLOURED)]
    ranks = {name: min(rank, _COLOURED) for rank, name in enumerate(names)}
    sums = defaultdict[tuple[int, date], float](float)
    for day, row in rows:
        amount = row.figures.tokens if by_tokens else row.figures.cost_usd or 0
        sums[ranks.get(row.labels[1] or _NONE, _COLOURED), _start(day, period)] += amount

    def point(rank: int, when: date) -> charts.Options:
        amount = sums[rank, when]
        line = f"{labels[rank]}: {rounded(amount) if by_tokens else dollars(amount)}"
        return charts.point(
            "\n".join([periods[when]] * (not rank) + [line] * bool(amount)), value=amount
        )

    points = [[point(rank, when) for when in periods] for rank in range(len(labels))]
    title = f"{'Tokens' if by_tokens else 'Cost'} by {period}"
    title += f", since {first}" * (len(rows) < len(over_time.rows))
    return title, charts.stacked_bars(list(periods.values()), points, "" if by_tokens else "$")


def _date(row: Row) -> date:
    """Its day, or the first of its month."""
    return date.fromisoformat(f"{row.labels[0]}-01"[:10])


def _start(day: date, period: str) -> date:
    return day - timedelta({"day": 0, "week": day.weekday(), "month": day.day - 1}[period])


def _table(at: Address, report: Report, label: str, names: list[str]) -> list[Node | None]:
    start, rows = parts.first_shown(at, _ROWS, len(names)), []
    for number in range(start, min(len(names), start + _ROWS)):
        f = report.rows[number].figures
        counts = (f.input, f.output, f.cache_read, f.cache_write)
        cells = [f"{f.calls:,}", *("?" if n is None else rounded(n) for n in counts), cost(f)]
        name = h("th", parts.dot(parts.tone(min(number, _COLOURED))), names[number], scope="row")
        rows.append(h("tr", name, (h("td", cell) for cell in cells)))
    return [
        parts.table((label, *_COLUMNS), rows),
        parts.pager(at, start, _ROWS, len(names), "rows"),
    ]
