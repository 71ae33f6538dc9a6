"""Failures that a person can act on. Each interface formats them once."""


class BackstoryError(Exception):
    """Names the cause in `message` and the next step in `hint`."""

    kind = "failed"
    exit_code = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return self.message

    @property
    def with_hint(self) -> str:
        """On one line, for a warning or a note."""
        return f"{self.message} {self.hint}".strip()


class BadUsage(BackstoryError):
    kind = "usage"
    exit_code = 2


class Busy(BackstoryError):
    kind = "busy"
    exit_code = 3


class NotSetUp(BackstoryError):
    kind = "not_set_up"


class NotFound(BackstoryError):
    kind = "not_found"


class BadSettings(BackstoryError):
    kind = "bad_settings"


class BadRecord(BackstoryError):
    kind = "bad_record"


class NewerFormat(BackstoryError):
    kind = "newer_format"


class GitFailed(BackstoryError):
    kind = "git"


class IndexDamaged(BackstoryError):
    """The index is missing, from another version or unreadable, and must be rebuilt."""

    kind = "index"


class IndexBehind(BackstoryError):
    """A history file changed after it was indexed."""

    kind = "index"


class RemoteFailed(BackstoryError):
    kind = "remote"


class RemoteRefused(BackstoryError):
    """We will not send history there."""

    kind = "remote_refused"


class Unconfirmed(BadUsage):
    """Only the person can decide. `question` asks them."""

    kind = "unconfirmed"

    def __init__(self, question: str, hint: str) -> None:
        super().__init__(f"This needs confirming: {question}", hint)
        self.question = question


class ModelUnavailable(BackstoryError):
    kind = "model"
