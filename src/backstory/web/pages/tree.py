"""A page is a tree of plain values, which a thread builds and one NiceGUI element draws.

A NiceGUI element for each line of a diff would be built on the event loop, and replaced at every
update. A tree is patched in place, so open folds, focus and half-typed text survive one. It has
no way to hold markup: a string is always a text node or an attribute's value.
"""

from collections.abc import Iterable
from typing import TypeAlias

import msgspec
from nicegui import ui

from backstory.model.display import inert

Value: TypeAlias = str | int | float | bool | None


class Node(msgspec.Struct, array_like=True, gc=False):
    tag: str
    attributes: dict[str, Value]
    children: list["Node | str"]


Content: TypeAlias = "Node | str | Iterable[Content] | None"


def h(selector: str, *content: Content, classes: str = "", **attributes: Value) -> Node:
    """`selector` is like `a.chip.quiet`, and never comes from data. `data_row` is `data-row`."""
    tag, *named = selector.split(".")
    found: dict[str, Value] = {
        name.replace("_", "-"): inert(value) if isinstance(value, str) else value
        for name, value in attributes.items()
        if value is not None
    }
    if named or classes:
        found["class"] = " ".join([*named, classes]).strip()
    node = Node(tag or "div", found, [])
    _adopt(node.children, content)
    return node


def slot(name: str) -> Node:
    """The place of another element, such as a chart."""
    return h("slot", name=name)


def encoded(node: Node) -> str:
    """As one string, which neither NiceGUI nor Vue has to watch for changes within."""
    return msgspec.json.encode(node).decode()


def _adopt(children: list[Node | str], content: Iterable[Content]) -> None:
    for child in content:
        if isinstance(child, Node):
            children.append(child)
        elif isinstance(child, str):
            children += [inert(child)] if child else []
        elif child is not None:
            _adopt(children, child)


class Tree(ui.element, component="tree.js"):
    def show(self, tree: str) -> None:
        if self.props.get("tree") != tree:
            self.props["tree"] = tree
