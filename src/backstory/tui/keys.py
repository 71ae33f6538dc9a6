"""How keys are declared, and those that work on every page."""

from typing import Any

from textual.binding import ActiveBinding, Binding
from textual.screen import Screen


def key(keys: str, action: str, meaning: str, label: str = "") -> Binding:
    """`meaning` is for the help. A key with a `label` is in the bottom bar too.

    A priority binding runs before the next key is read, so typing ahead reaches the right screen.
    """
    return Binding(keys, action, label, show=bool(label), tooltip=meaning, priority=True)


ANYWHERE = [
    key("slash", "search", "Search as you type", "search"),
    key("m", "chat", "Ask a question", "ask"),
    key("K", "app.knowledge", "Read and curate knowledge", "knowledge"),
    key("b", "blame", "See who prompted each line of a file", "blame"),
    key("s", "app.sync", "Sync: capture your sessions, and pull", "sync"),
    key("r", "app.pull", "Pull your teammates' work"),
    key("u", "app.push", "See what would leave, and push it", "push"),
    key("P", "app.places", "Choose a project or a team", "projects"),
    key("p", "app.next_project", "Go to the next project"),
    key("a", "app.add_project", "Set up another repository"),
    key("o", "app.settings", "Change settings", "settings"),
    key("question_mark,f1", "app.help", "Show the keys", "help"),
    key("q", "app.quit", "Quit", "quit"),
]


def works_anywhere(binding: Binding) -> bool:
    return any(binding.tooltip == common.tooltip for common in ANYWHERE)


def active_on(screen: Screen[Any]) -> list[ActiveBinding]:
    """The screen's own first, as it declares them. Textual would put inherited ones first."""
    own = [binding.tooltip for binding in type(screen).BINDINGS if isinstance(binding, Binding)]

    def place(active: ActiveBinding) -> tuple[bool, int]:
        meaning = active.binding.tooltip
        return works_anywhere(active.binding), own.index(meaning) if meaning in own else len(own)

    return sorted((a for a in screen.active_bindings.values() if a.binding.tooltip), key=place)
