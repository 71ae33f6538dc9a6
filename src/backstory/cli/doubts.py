"""Work that can stop to ask the person, and then starts again."""

from collections.abc import Callable
from typing import TypeVar

from backstory.cli import bars, output
from backstory.model.errors import Unconfirmed
from backstory.services.progress import Progress

T = TypeVar("T")


def settled(work: Callable[[Progress], T], agreed: Callable[[str], object]) -> T:
    """`agreed` is told the kind of each doubt that the person waves on.

    With no terminal, a doubt stays an error.
    """
    while True:
        try:
            with bars.progress() as progress:
                return work(progress)
        except Unconfirmed as doubt:
            if not output.can_ask():
                raise
            output.confirm(doubt.question, yes=False)
            agreed(doubt.kind)
