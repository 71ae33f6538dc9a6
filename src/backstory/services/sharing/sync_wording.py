"""What every interface says about a pull or a push."""

from typing import TYPE_CHECKING

from backstory.model.display import counted, rounded
from backstory.model.forgetting import SetAside
from backstory.model.names import short_entity, short_session

if TYPE_CHECKING:
    from backstory.services.sharing.outbox import Preview
    from backstory.services.sharing.pulling import Pulled
    from backstory.services.sharing.sharing import Plans, Sent
    from backstory.services.teams.clones import Clone

NOTHING_PULLED = "Nothing new to pull."
AUTO_PUSHED = "Pushed, since automatic pushing is on."
REWRITES = "The remote's history will be replaced, to drop what was forgotten."
STILL_HELD = "The remote's history still holds what was forgotten:"
IF_REFUSED = (
    "Allow force pushes to its main branch and run `backstory push`. Or delete the repository, "
    "create it again empty, and have everyone push."
)
CANNOT_DELETE = (
    "Mubit cannot delete what it is sent. `forget` and `scrub` overwrite its entries and tell "
    "your teammates to purge, but its activity log keeps the text."
)
_MOST_PROBLEMS = 10


def pull_news(pulled: "Pulled") -> list[str]:
    arrived = _listed(
        (pulled.sessions, "session"),
        (pulled.knowledge, "knowledge change"),
        (pulled.usage, "usage file"),
        (pulled.forgotten, "forget record"),
    )
    joined = [f"Joined the project {pulled.joined}."] * bool(pulled.joined)
    return joined + [f"Pulled {arrived}."] * bool(arrived)


def pull_warnings(pulled: "Pulled") -> list[str]:
    problems = [f"On the remote, {path}: {problem}" for path, problem in pulled.problems.items()]
    if len(problems) > _MOST_PROBLEMS:
        problems[_MOST_PROBLEMS:] = ["There are more; `backstory doctor` names them."]
    return pulled.failures + problems + list(map(set_aside_text, pulled.set_aside))


def push_news(plans: "Plans", sent: "Sent") -> list[str]:
    if not sent.reached:
        return ["Nothing to push.", *(note for note in plans.notes if note != CANNOT_DELETE)]
    is_partial = plans.pulled.failures or sent.failures
    return [f"Pushed to {' and '.join(sent.reached)} only." if is_partial else "Pushed."]


def auto_push_question(labels: str) -> str:
    return f"Send your sessions to {labels} from now on, with no preview?"


def other_name(actor: str) -> str:
    return f"The hub knows you as {actor}, and puts that name on what you send."


def clone_news(clone: "Clone") -> str:
    return f"{clone.project}: pulled {counted(clone.sessions, 'session')}."


def set_aside_text(item: SetAside) -> str:
    kept = "Your copy is in .backstory/var/set-aside/. Delete it too?"
    if item.scrubbed:
        return (
            f"Part of your session {item.session} was taken back. {kept} Then run the same `scrub`."
        )
    return (
        f"{item.by} forgot session {item.session}, which holds work of yours. {kept} "
        + f"Then run `backstory forget {item.session}`."
    )


def summary(preview: "Preview") -> str:
    counts = (
        (len(preview.sessions), "session"),
        (len(preview.knowledge), "knowledge change"),
        (preview.relations, "link"),
        (len(preview.usage), "usage file"),
        (preview.forget_records, "forget record"),
    )
    return _listed(*counts) or "nothing"


def preview_rows(preview: "Preview") -> list[tuple[str, str, str]]:
    """An id, an amount or kind, and a title. The sessions come first."""
    rows = [
        (short_session(s.id), counted(s.events, "event") if s.events else "rewritten", s.title)
        for s in preview.sessions
    ]
    return rows + [
        (short_entity(entity.id), entity.kind, entity.text) for entity in preview.knowledge
    ]


def preview_totals(preview: "Preview") -> list[str]:
    """What has no row of its own, and then the sum."""
    if not preview:
        return ["Only your word that you have purged what was forgotten."]
    lines = []
    if files := preview.usage:
        apart = f", including {counted(preview.unshared_calls, 'call')} outside shared sessions"
        lines.append(files[0] + f" and {len(files) - 1} more" * (len(files) > 1))
        lines.append("  token counts with no text" + apart * bool(preview.unshared_calls))
    redactions = counted(preview.redactions, "redaction")
    return [*lines, f"{summary(preview)}; {rounded(preview.bytes)}B; {redactions}"]


def _listed(*counts: tuple[int, str]) -> str:
    return ", ".join(counted(*count) for count in counts if count[0])
