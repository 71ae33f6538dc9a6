"""Which project and agent a call through the proxy belongs to."""

from backstory.agents.registry import AGENTS
from backstory.config import bindings
from backstory.model.errors import NotFound
from backstory.model.usage.calls import PROXY
from backstory.model.usage.replies import Measured
from backstory.services.project import Project
from backstory.services.usage import metering


def record(here: Project | None, project_id: str, user_agent: str, measured: Measured) -> None:
    agent = next((name for name in AGENTS if name in user_agent.lower()), "")
    metering.record(_project(here, project_id.strip()), PROXY, agent, measured)


def _project(here: Project | None, wanted: str) -> Project:
    """Read afresh, because a proxy outlives an `init` or a change of name."""
    known = [b for b in bindings.load_all() if b.has_checkout and not b.clone_of]
    ours = [b for b in known if here and b.writer == here.store.writer]
    if wanted:
        ours = [b for b in (*ours, *known) if b.project.value.casefold() == wanted.casefold()]
    if not ours:
        named = f"no project {wanted[:80]!r} is set up here" if wanted else "it names no project"
        raise NotFound(f"{named}. Its x-project header takes an id from `backstory projects`.")
    return Project(ours[0])
