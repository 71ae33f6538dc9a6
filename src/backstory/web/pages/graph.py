"""A few entities and their links, as a chart."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from backstory.learning.insights import KINDS
from backstory.model.display import counted, inert, stamp
from backstory.model.knowledge.graph import Entity, Triple
from backstory.model.sessions import Session, one_line
from backstory.web.pages import charts, parts
from backstory.web.pages.addresses import Address
from backstory.web.pages.charts import Options

NAMED = {"file": "Files", "component": "Components", "person": "People", "session": "Sessions"}
"""The kinds of end that are only a name, such as `file:app.py`."""

_SYMBOLS = {"file": "rect", "component": "roundRect", "person": "triangle", "session": "diamond"}
_HALO = {"textBorderColor": "var(--surface)", "textBorderWidth": 3}
_ROUNDS, _FEW, _DAY_MS = 120, 14, 86_400_000


def kind_of(end: str) -> str:
    """Empty unless it is only a name."""
    kind, colon, _ = end.partition(":")
    return kind if colon and kind in NAMED else ""


def colour(kind: str) -> str:
    return parts.tone(KINDS.index(kind)) if kind in KINDS else parts.tone_of(kind)


def network(
    at: Address, entities: Mapping[str, Entity], links: Sequence[Triple], titles: Mapping[str, str]
) -> Options:
    """`titles` are of the sessions."""
    # Sorted, so that an edit, which reorders the history, moves nothing here.
    ids = sorted({*entities, *(end for link in links for end in link[::2])})
    number = {id_: n for n, id_ in enumerate(ids)}
    pairs = [(number[source], number[target]) for source, _, target in links]
    degrees = Counter(n for pair in pairs for n in pair)
    chosen = number.get(at["id"] or at["about"])
    near = {n for pair in pairs if chosen in pair for n in pair}
    nodes = []
    for n, (id_, (x, y)) in enumerate(zip(ids, _places(len(ids), pairs), strict=True)):
        if entity := entities.get(id_):
            tip = f"{entity.kind}\n{one_line(entity.text, 300)}"
            node = charts.point(tip, href=at.changed(id=id_, do=None, start=at["start"]))
            name, size, fill = entity.text, 13, colour(entity.kind)
        else:
            kind, _, name = id_.partition(":")
            name = titles.get(name, name[:8]) if kind == "session" else name
            node = charts.point(f"{kind}\n{name}", href=at.changed(about=id_, id=None, do=None))
            name = name.rpartition("/")[2] if kind == "file" else name
            size, fill = min(8 + degrees[n], 18), "var(--faint)"
            node["symbol"] = _SYMBOLS[kind]
        is_named = n == chosen or len(entities) <= _FEW or (not entity and degrees[n] > 1)
        ring = "var(--text)" if n == chosen else "var(--surface)"
        node |= {"id": str(n), "name": inert(one_line(name, 26)), "x": x, "y": y}
        node["symbolSize"] = 20 if n == chosen else size
        node["itemStyle"] = {"color": fill, "borderColor": ring, "borderWidth": 1 + (n == chosen)}
        node["label"] = {"show": is_named or (n in near and len(near) <= _FEW)}
        nodes.append(node)
    edges = [
        charts.point(
            link[1].replace("_", " "),
            source=pair[0],
            target=pair[1],
            lineStyle={"color": "var(--muted)" if chosen in pair else "var(--edge)"},
        )
        for link, pair in zip(links, pairs, strict=True)
    ]
    series = {
        "type": "graph",
        "layout": "none",
        "roam": True,
        "roamTrigger": "global",
        "draggable": True,
        "preserveAspect": True,
        "nodeScaleRatio": 0.2,
        "left": 76,
        "right": 76,
        "top": 36,
        "bottom": 36,
        "label": charts.LABEL | _HALO | {"position": "bottom"},
        "labelLayout": {"hideOverlap": True},
        "lineStyle": {"opacity": 1},
        "emphasis": {
            "focus": "adjacency",
            "itemStyle": charts.UNCHANGED,
            "lineStyle": charts.UNCHANGED,
        },
        "blur": {"itemStyle": {"opacity": 0.25}, "lineStyle": {"opacity": 0.25}},
        "data": nodes,
        "links": edges,
    }
    return charts.chart("item", series=[series])


def timeline(at: Address, sessions: Iterable[Session], taught: Counter[str]) -> Options:
    """A row for each agent, and a mark for each session, which grows with what it taught."""
    found = sorted(sessions, key=lambda session: session.started)
    agents = sorted({session.agent for session in found})
    marks = [
        charts.point(
            f"{s.label}\n{s.actor}, {stamp(s.started)}\n{counted(taught[s.id], 'lesson')}",
            value=[s.started.timestamp() * 1000, agents.index(s.agent)],
            symbolSize=min(8 + 2 * taught[s.id], 18),
            itemStyle={"color": "var(--text)" if s.id == at["session"] else "var(--accent)"},
            href=at.changed(session=None if s.id == at["session"] else s.id, id=None, do=None),
        )
        for s in found
    ]
    # Left to itself, ECharts spreads a single moment over four years.
    first, last = (s.started.timestamp() * 1000 for s in (found[0], found[-1]))
    margin = 0.03 * (last - first) or _DAY_MS
    bare = {"axisTick": {"show": False}, "axisLine": {"show": False}, "axisLabel": charts.LABEL}
    span = {"min": first - margin, "max": last + margin}
    dates = charts.LABEL | {"formatter": {"day": "{d} {MMM}"}, "hideOverlap": True}
    return charts.chart(
        "item",
        grid={"left": 64, "right": 28, "top": 6, "bottom": 26},
        xAxis={"type": "time", **span, **bare, "axisLabel": dates},
        yAxis={"type": "category", "data": list(map(inert, agents)), **bare},
        series=[{"type": "scatter", "data": marks, "emphasis": {"itemStyle": charts.UNCHANGED}}],
    )


def _places(count: int, pairs: Sequence[tuple[int, int]]) -> list[list[int]]:
    """Springs and repulsion. ECharts' own layout differs at each drawing, and leaves the frame."""
    number = np.arange(count, dtype=np.float32)
    places = (np.sqrt(number + 1) * np.exp(2.4j * number)).astype(np.complex64)
    joined = np.zeros((count, count), np.float32)
    for source, target in pairs:
        joined[source, target] = joined[target, source] = 1
    # A much-linked node pulls each link less and pushes harder, or all would form one knot.
    degrees = np.maximum(joined.sum(axis=1), 1)
    joined /= np.sqrt(np.maximum.outer(degrees, degrees))
    masses = np.outer(degrees, degrees) ** 0.35
    for heat in np.geomspace(np.sqrt(count) / 2, 0.02, _ROUNDS, dtype=np.float32):
        gaps = places[:, None] - places
        lengths = np.maximum(np.abs(gaps), 0.01)
        force = (gaps * (masses / lengths**2 * (1 + 1 / lengths) - joined * lengths)).sum(axis=1)
        force -= 0.7 * places.real + 1.1j * places.imag  # Towards a wide oval.
        places += force * np.minimum(1, heat / (np.abs(force) + 1e-6))
    # In small units, ECharts would snap the lines to whole numbers.
    return [[round(100 * float(place.real)), round(100 * float(place.imag))] for place in places]
