"""What `why` and `handoff` say. Both are about the agent's own checkout."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from backstory.mcp import answers
from backstory.mcp.pages import Block, page_of
from backstory.model.display import counted
from backstory.services import background
from backstory.services.capturing import refreshing
from backstory.services.knowledge import standing
from backstory.services.origins import explaining, handing_off, why_text
from backstory.services.project import Project, checkout_of

_STORIES = 5


def why(project: Project, target: str, page: int) -> str:
    asked = explaining.target_of(target, Path.cwd())
    background.learn_if_no_worker(project)
    found = explaining.why(project, asked, _STORIES, _muting(project))

    def blocks() -> Iterator[Block]:
        yield Block(why_text.summary(found), found.note or "")
        for story in found.stories:
            places = "; ".join(why_text.places(story.places))
            if story.session:
                facts = f"{places}, {why_text.byline(story, str)}, event {story.edit_id}"
                yield Block(f"[prompt behind {facts}]", story.prompt or "(none was recorded)")
            else:
                yield Block(f"[{places}]", why_text.UNKNOWN)
            for label, parts in why_text.sections(story, str):
                yield Block(f"[{label.lower()}]", "\n".join(text for _, text in parts))
        if found.unknown and asked.first is None:
            yield Block("[of unknown origin]", "\n".join(why_text.places(found.unknown)))
        if found.more:
            yield Block(f"[{counted(found.more, 'more prompt')}: ask about fewer lines]")

    return page_of(blocks(), page)


def handoff(project: Project, prefix: str, page: int) -> str:
    refreshing.refresh(project, prefix)
    session, _ = answers.opened([project], prefix)
    found = handing_off.prepare(project, checkout_of(Path.cwd()).top, session.id, _muting(project))
    return page_of((Block(f"[{part.title}]", part.text) for part in found.sections), page)


def _muting(project: Project) -> Callable[[str, str], bool]:
    return cache(partial(standing.is_muted_work, project, muted=standing.muted()))
