"""Options for ECharts.

Others' text is only ever a value, and never a key or a template: NiceGUI runs a key that begins
with a colon, and ECharts reads a formatter's string as markup. No label has `rich`, without
which its braces mean nothing. The charts are SVG, so they can take the stylesheet's colours.
"""

from collections.abc import Sequence
from typing import Any

from backstory.model.display import inert
from backstory.web.pages import parts

Options = dict[str, Any]

LABEL = {
    "color": "var(--muted)",
    "fontSize": 11,
    "fontFamily": "Inter, system-ui, sans-serif",
    "hideOverlap": True,
}
# ECharts would lighten a colour under the pointer, and cannot read a variable.
UNCHANGED = {"color": "inherit"}
_COMPACT = "{notation: 'compact', maximumSignificantDigits: 3}"


def chart(trigger: str, **options: Any) -> Options:
    tooltip: Options = {"trigger": trigger, ":formatter": "backstory.tip", "className": "tip"}
    pointer = {"type": "shadow", "shadowStyle": {"color": "rgba(128, 128, 128, 0.12)"}}
    tooltip |= {"confine": True, "axisPointer": pointer}
    return {"animation": False, "tooltip": tooltip, **options}


def point(tip: str, **fields: Any) -> Options:
    """`href` makes it a link."""
    return {"tip": inert(tip), **fields}


def stacked_bars(periods: Sequence[str], series: Sequence[list[Options]], unit: str) -> Options:
    """`unit` goes before each number on the axis."""
    line = {"lineStyle": {"color": "var(--line)"}}
    compact = f"(n) => '{unit}' + n.toLocaleString('en', {_COMPACT})"
    return chart(
        "axis",
        grid={"left": 4, "right": 8, "top": 12, "bottom": 4},
        xAxis={
            "type": "category",
            "data": list(periods),
            "axisLabel": LABEL | {"textMargin": [0, 12]},
            "axisLine": line,
            "axisTick": {"show": False},
        },
        yAxis={"type": "value", "axisLabel": LABEL | {":formatter": compact}, "splitLine": line},
        series=[
            {
                "id": number,
                "type": "bar",
                "stack": "all",
                "barMaxWidth": 36,
                "itemStyle": {"color": parts.tone(number)},
                "emphasis": {"disabled": True},
                "data": points,
            }
            for number, points in enumerate(series)
        ],
    )
