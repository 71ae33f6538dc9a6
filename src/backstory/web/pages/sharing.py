"""How syncing has gone for each checkout, and what waits to be pushed."""

from backstory.model.display import counted, stamp
from backstory.services import sync_wording, syncing
from backstory.services.outbox import Preview
from backstory.services.project import Project
from backstory.store import sync_state
from backstory.web.pages import addresses, parts
from backstory.web.pages.tree import Content, Node, h
from backstory.web.site import Visit

_PROJECTS, _LISTED = 8, 5
# To describe what waits, all of it is read.
_DESCRIBED = 100


def health(visit: Visit) -> Node:
    left = len(visit.scope) - _PROJECTS
    more = f"{counted(left, 'more project')}: see `backstory sync status` in each."
    note = h("p.note", parts.with_commands(more)) if left > 0 else None
    return h("div", map(_project, visit.scope[:_PROJECTS]), note)


def _project(project: Project) -> Node:
    state, glance = sync_state.load(project.store), None
    if not project.binding.clone_of:
        glance = syncing.at_a_glance(project.root)
    notes: list[str] = [state.last_error] if state.last_error else []
    notes += [sync_wording.STILL_HELD.rstrip(":") + "."] * state.remote_holds_forgotten
    if state.problems:
        notes.append(
            f"{counted(len(state.problems), 'file')} not taken in. See `backstory doctor`."
        )
    waiting: Content = None
    if glance is None:
        badge = parts.badge("pull only")
    elif not glance.linked:
        badge = parts.badge("local only")
        notes.append("To share it, run `backstory init --remote URL`.")
    elif glance.unpushed:
        badge = parts.badge(f"{glance.unpushed:,} to push", "warn")
        preview = syncing.status(project).waiting if glance.unpushed <= _DESCRIBED else None
        waiting = _waiting(project.id, preview)
    else:
        badge = parts.badge("nothing to push", "good")
    if glance and glance.behind:
        notes.append("A turn has waited over a minute to be captured. Run `backstory sync`.")
    failed = parts.badge("sync failed", "bad") if state.last_error else None
    times = (("Pulled", state.last_pull), ("Pushed", state.last_push))
    return h(
        ".health",
        h("header", h("strong", project.id), failed, badge),
        parts.facts(*(f"{verb} {stamp(moment)}" for verb, moment in times if moment)),
        (h("p.note", parts.with_commands(note)) for note in notes),
        waiting,
    )


def _waiting(project: str, preview: Preview | None) -> Content:
    advice = "`backstory push` shows all that would leave, and asks."
    if preview is None:
        return h("p.note", parts.with_commands(advice))
    links = [(s.title or s.id, addresses.session(project, s.id)) for s in preview.sessions]
    links += [(e.text or "A deleted entry", addresses.entity(e.id)) for e in preview.knowledge]
    listed = h("ul", (h("li", h("a", text, href=href)) for text, href in links[:_LISTED]))
    return listed, h("p.note", parts.with_commands(f"{sync_wording.summary(preview)}. {advice}"))
