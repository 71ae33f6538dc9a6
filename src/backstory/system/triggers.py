"""Work that waits for a store, a file for each request. Hooks add to it, so it imports little.

A trigger is removed only once its work is done, and holds no text from a conversation.
"""

import marshal
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MEND = "mend"
"""From a hook that found the store or its index unfit to read."""


def _is_place(variable: str, value: str) -> bool:
    """Whether it may say where an agent keeps transcripts, which differs between processes."""
    return variable.endswith(("_HOME", "_DIR", "_DB")) and "://" not in value


def add(state: "str | os.PathLike[str]", name: str, **facts: object) -> None:
    folder, unique = os.path.join(state, "pending"), os.urandom(8).hex()
    os.makedirs(folder, exist_ok=True)
    places = {key: value for key, value in os.environ.items() if _is_place(key, value)}
    with open(temporary := f"{folder}/.{unique}", "wb") as file:
        marshal.dump({"name": name, "places": places, **facts}, file)
    os.rename(temporary, f"{folder}/{unique}")


def waiting(state: "str | os.PathLike[str]") -> "dict[str, dict[str, Any]]":
    """Each one's facts, by its file. One that a power cut emptied has none."""
    folder, found = os.path.join(state, "pending"), {}
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if name.startswith("."):
            continue
        try:
            with open(path := f"{folder}/{name}", "rb") as file:
                found[path] = dict(marshal.load(file))
        except FileNotFoundError:
            continue
        except (EOFError, ValueError, TypeError):
            found[path] = {}
    return found
