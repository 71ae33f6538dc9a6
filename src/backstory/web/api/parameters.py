"""What several routes take."""

from datetime import datetime
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from backstory.index.catalogue import Filters
from backstory.model.dates import boundary

_WHEN = "A date, a time, `yesterday`, or an age such as 3d."
_NO_NUL = r"^[^\x00]*$"

Name = Annotated[str, Field(max_length=1024, pattern=_NO_NUL)]
"""In a body: a label, an id or a path."""

ProjectId = Annotated[str, Query(description="Only this project, of those selected.")]
Actor = Annotated[str, Query(description="Only this person's.")]
Agent = Annotated[str, Query(description="Only this agent's, such as `claude`.")]
File = Annotated[
    str,
    Query(max_length=1024, description="Only sessions that edited this file, folder or glob."),
]
Since = Annotated[str, Query(description=_WHEN)]
Until = Annotated[str, Query(description=f"{_WHEN} A day is included.")]
From = Annotated[str, Query(alias="from", description=_WHEN)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Words = Annotated[str, Query(max_length=1000, description="Only those that say this.")]


class Body(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


def filters(
    actor: str = "",
    agent: str = "",
    file: str = "",
    since: str = "",
    until: str = "",
) -> Filters:
    """A parameter that is sent empty counts as not sent."""
    now = datetime.now().astimezone()
    return Filters(
        actor or None,
        agent.lower() if agent else None,
        file or None,
        since=boundary(since, now, end=False) if since else None,
        until=boundary(until, now, end=True) if until else None,
    )
