"""The pieces that several pages are made of."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from zlib import crc32

from backstory.model.display import stamp
from backstory.model.errors import BackstoryError
from backstory.web.pages.addresses import Address, to
from backstory.web.pages.tree import Content, Node, h

TONES = 8


def tone(number: int) -> str:
    return f"var(--tone-{number % TONES})"


def tone_of(name: str) -> str:
    return tone(crc32(name.encode(errors="replace")))


def dot(colour: str) -> Node:
    return h("span.dot", style=f"--tone: {colour}")


def avatar(name: str) -> Node:
    return h("span.avatar", name[:1].upper(), style=f"--tone: {tone_of(name)}", aria_hidden="true")


def person(name: str, linked: bool = False) -> Node:
    inside = avatar(name or "?"), h("span", name or "unknown")
    if linked and name:
        return h("a.person", inside, href=to("/sessions", person=name))
    return h("span.person", inside)


def day(moment: datetime) -> str:
    local = moment.astimezone()
    return f"{local.day} {local:%b %Y}"


def when(moment: datetime) -> Node:
    return h("time", stamp(moment), datetime=moment.isoformat())


def facts(*items: Content) -> Node:
    return h(".facts", (h("span", item) for item in items if item))


def badge(text: str, mood: str = "") -> Node:
    return h("span.badge", text, classes=mood)


def changed(added: int, removed: int) -> Node:
    return h("span.changed", h("ins", f"+{added:,}"), h("del", f"−{removed:,}"))


def keys(spelled: str) -> list[Node]:
    return [h("kbd", key) for key in spelled.split("  ")]


def heading(title: Content, below: Content = None, beside: Content = None) -> Node:
    return h("header.heading", h("div", h("h1", title), h(".lede", below)), beside)


def card(title: str, *content: Content, beside: Content = None) -> Node:
    return h("section.card", h("header", h("h2", title), beside), content)


def figure(label: str, value: str, remark: str = "", href: str | None = None) -> Node:
    inside = h("span", label), h("strong", value), h("small", remark)
    return h("a.figure", inside, href=href) if href else h(".figure", inside)


def empty(title: str, *advice: Content) -> Node:
    return h(".empty", h("h2", title), h("p", advice))


def failure(error: BackstoryError) -> Node:
    return empty(error.message, with_commands(error.hint))


def with_commands(text: str) -> list[Content]:
    """Our own wording, which has commands in backticks."""
    return [h("code", part) if n % 2 else part for n, part in enumerate(text.split("`"))]


def table(headings: Iterable[str], rows: Iterable[Node]) -> Node:
    head = h("thead", h("tr", (h("th", text, scope="col") for text in headings)))
    return h(".sideways", h("table.figures", head, h("tbody", rows)))


def tabs(at: Address, name: str, labels: Mapping[str, str]) -> Node:
    """The first stands for no value."""
    links = (
        h(
            "a",
            label,
            href=at.changed(**{name: value}),
            aria_current=current(value == at[name] or (not value and at[name] not in labels)),
        )
        for value, label in labels.items()
    )
    return h(".tabs", links)


def current(is_current: bool) -> str | None:
    return "true" if is_current else None


def pager(at: Address, start: int, size: int, total: int, noun: str) -> Node | None:
    stop = min(start + size, total)
    before = at.changed(start=start - size) if start else None
    after = at.changed(start=stop) if stop < total else None
    ends = at.changed(), at.changed(start=(total - 1) // size * size)
    return linked_pager(start, stop, total, noun, before, after, ends if total > 2 * size else None)


def linked_pager(
    start: int,
    stop: int,
    total: int,
    noun: str,
    before: str | None,
    after: str | None,
    ends: tuple[str, str] | None,
) -> Node | None:
    """The last three are addresses: of the pages on either side, and of the first and the last."""
    if not (before or after):
        return None
    places = [("Previous", before, "prev"), ("Next", after, "next")]
    if ends:
        places = [
            ("First", before and ends[0], "first"),
            *places,
            ("Last", after and ends[1], "last"),
        ]
    links = (
        h("a.button", text, href=there, rel=rel)
        if there
        else h("a.button", text, aria_disabled="true")
        for text, there, rel in places
    )
    return h(".pager", h("span", f"{start + 1:,}–{stop:,} of {total:,} {noun}"), links)


def first_shown(at: Address, size: int, total: int, wanted: int | None = None) -> int:
    """A list may have shrunk since the link was made. `wanted` must be on the page."""
    if wanted is not None and not at["start"]:
        return wanted // size * size
    return min(at.number("start"), max(0, total - 1)) // size * size


def filters(at: Address, *controls: Node | None, kept: Iterable[str] = ()) -> Node:
    """The script submits it on each change."""
    return h("form.filters", controls, (hidden(name, at[name]) for name in kept), role="search")


def hidden(name: str, value: str) -> Node:
    return h("input", type="hidden", name=name, value=value)


def words(at: Address, name: str, hint: str) -> Node:
    # Vue would set `value` again at each drawing, over what has been typed since.
    return h(
        "input",
        type="search",
        name=name,
        defaultValue=at[name],
        placeholder=hint,
        aria_label=hint,
        autocomplete="off",
        maxlength=500,
    )


def choice(name: str, chosen: str, values: Iterable[str], anything: str = "") -> Node:
    options = {"": anything} if anything else {}
    options |= {value: value for value in [*values, chosen] if value}
    return h(
        "select",
        (h("option", text, value=v, selected=v == chosen) for v, text in options.items()),
        name=name,
        aria_label=name.title(),
    )


def removable(at: Address, name: str, label: str) -> Node | None:
    """A filter that a link set."""
    if not at[name]:
        return None
    link = at.changed(**{name: None})
    return h("a.chip", h("span", label), "×", href=link, title="Remove this filter")


def action(name: str, *content: Content, confirm: str | None = None, **fields: str) -> Node:
    carried = (hidden(*field) for field in fields.items())
    return h("form.action", content, carried, data_action=name, data_confirm=confirm)
