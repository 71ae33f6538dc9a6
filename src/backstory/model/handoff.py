"""The line that opens a handoff, by which import knows the session that it starts."""

import re
from urllib.parse import unquote

from backstory.model.names import escape

_BEFORE, _AFTER = "Take over Backstory session ", ", which is summarised below."
_TASK = " Check the summary against the code, say briefly where things stand, and carry on."


def opening(session: str) -> str:
    return f"{_BEFORE}{escape(session)}{_AFTER}{_TASK}"


def opened(prompt: str) -> tuple[str, str] | None:
    """The session that a prompt hands over, and whatever the person added to it."""
    if _BEFORE not in prompt:
        return None
    found = re.search(rf"(?m)^{_BEFORE}([\w%-]+){re.escape(_AFTER + _TASK)}", prompt)
    return found and (unquote(found[1]), prompt.replace(found[0], "").strip())
