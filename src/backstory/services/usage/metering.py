"""Recording calls that no transcript holds: the proxy's, our own, and what we tell agents."""

import os
from contextlib import suppress
from datetime import UTC, datetime

from backstory.model.events import Tokens, id_from
from backstory.model.usage import calls
from backstory.model.usage.calls import LONGEST_NAME, Call
from backstory.model.usage.replies import Measured
from backstory.services.project import Project
from backstory.store import spool


def record(project: Project, source: str, agent: str, measured: Measured) -> None:
    """Raises OSError if it cannot be kept."""
    # Two proxies in a row give one call one id. Some servers reuse a response's id for another.
    seed = f"{measured.response}\0{measured.tokens}" if measured.response else os.urandom(8).hex()
    call = Call(
        id_from(seed),
        datetime.now(UTC),
        source,
        project.actor[:LONGEST_NAME],
        agent,
        measured.model[:LONGEST_NAME],
        measured.response and id_from(measured.response),
        measured.tokens,
        measured.long_cache,
    )
    spool.add(project.store, call, durable=source != calls.INJECTED)


def record_own(project: Project, measured: Measured) -> None:
    with suppress(OSError):
        record(project, calls.OWN, "backstory", measured)


def record_injected(project: Project, tokens: int) -> None:
    with suppress(OSError):
        record(project, calls.INJECTED, "", Measured(tokens=Tokens(tokens)))
