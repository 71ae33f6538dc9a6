"""How syncing has gone for each project, and what waits to be pushed."""

from backstory.model.display import counted, stamp
from backstory.services import upkeep
from backstory.services.project import Project
from backstory.services.sharing import automation, links, sync_wording, unpushed
from backstory.store import sync_state
from backstory.web.pages import addresses, parts
from backstory.web.pages.tree import Content, Node, h
from backstory.web.site import Visit

_PROJECTS, _LISTED = 8, 5


def health(visit: Visit) -> Node:
    left = len(visit.scope) - _PROJECTS
    more = f"{counted(left, 'more project')}: see `backstory sync status` in each."
    return h("div", map(_project, visit.scope[:_PROJECTS]), _note(more) if left > 0 else None)


def _project(project: Project) -> Node:
    state, (badge, waiting) = sync_state.load(project.store), _waiting(project)
    troubles = {
        state.last_error or "": state.last_error,
        f"{sync_wording.STILL_HELD} see `backstory sync status`.": state.remote_holds_forgotten,
        "Some of the remote's files were not taken in. See `backstory doctor`.": state.problems,
        "A turn waits to be captured. Run `backstory sync`.": automation.is_behind(project),
    }
    failed = parts.badge("sync failed", "bad") if state.last_error else None
    times = (("Pulled", state.last_pull), ("Pushed", state.last_push))
    return h(
        ".health",
        h("header", h("strong", project.id), failed, badge),
        parts.facts(*(f"{verb} {stamp(moment)}" for verb, moment in times if moment)),
        (_note(text) for text, applies in troubles.items() if applies),
        waiting,
    )


def _waiting(project: Project) -> tuple[Node, Content]:
    if project.binding.clone_of:
        return parts.badge("pull only"), None
    if not (linked := links.of(project)):
        return parts.badge("local only"), _note("To share it, run `backstory init --remote URL`.")
    found, items = upkeep.read(project, lambda _: unpushed.waiting(project, linked)), []
    if not found:
        return parts.badge("nothing to push", "good"), None
    if isinstance(found, unpushed.Rough):
        kinds = [counted(found.sessions, "session")] * bool(found.sessions)
        summary = ", ".join(kinds + ["knowledge"] * found.has_knowledge) or "usage"
    else:
        summary = sync_wording.summary(found)
        items = [(s.title or s.id, addresses.session(project.id, s.id)) for s in found.sessions]
        items += [(e.text or "A deleted entry", addresses.entity(e.id)) for e in found.knowledge]
    return parts.badge("to push", "warn"), (
        _note(f"Waiting: {summary}. `backstory push` shows it all, and asks."),
        h("ul", (h("li", h("a", text, href=href)) for text, href in items[:_LISTED])),
    )


def _note(text: str) -> Node:
    return h("p.note", parts.with_commands(text))
