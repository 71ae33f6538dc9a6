"""Telling what a person typed from what programs put in the user's role."""

from backstory.model.redaction.sanitise import without_blocks

_ADDED = (
    "system-reminder",
    "ide_opened_file",
    "ide_selection",
    "ide_diagnostics",
    "system_instruction",
    "system-instruction",
    "user-prompt-submit-hook",
)
_ECHOES = ("<local-command-", "Caveat: The messages below were generated")
_NOTES = {
    "<task-notification>": "notification",
    "<teammate-message": "notification",
    "<agent-notification>": "notification",
    "<bash-notification>": "notification",
    # Commands that go to the model put the message first; local ones, the name.
    "<command-name>": "command",
    "[Request interrupted": "interruption",
    "Stop hook feedback:": "notification",
    "This session is being continued from a previous": "summary",
}
# A copy has lost the flags by which an agent marks these, and only their wording is left.
_UNFLAGGED = (
    "<bash-input>",
    "<bash-stdout>",
    "<bash-stderr>",
    "<environment_context>",
    "<user_instructions>",
    "<turn_aborted>",
    "<session_context>",
    "<state_snapshot>",
    "<skill>",
    "# AGENTS.md instructions",
    "[Image: source:",
    "Base directory for this skill:",
)


def unwrapped(text: str) -> str:
    """Without what was added around it. Empty for the echo of a command."""
    text = without_blocks(text, *_ADDED).strip()
    return "" if text.startswith(_ECHOES) else text


def about(text: str) -> str:
    """What the note is about, or nothing if it is a prompt."""
    return next((about for start, about in _NOTES.items() if text.startswith(start)), "")


def as_typed(text: str) -> str:
    if not text.startswith(("<command-name>", "<command-message>")):
        return text
    return f"/{tag(text, 'command-name').removeprefix('/')} {tag(text, 'command-args')}".rstrip()


def in_copy(text: str) -> tuple[str, str]:
    """The text to keep from another tool's copy of a message, and `about` for it."""
    text = unwrapped(tag(text, "user_query") or text)
    return ("", "") if text.startswith(_UNFLAGGED) else (as_typed(text), about(text))


def tag(text: str, name: str) -> str:
    return text.partition(f"<{name}>")[2].rpartition(f"</{name}>")[0].strip()
