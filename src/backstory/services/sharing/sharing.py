"""Pulling from and pushing to all of a project's remotes. One's failure stops no other."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct
from msgspec.structs import asdict

from backstory.config import repos
from backstory.model.errors import BackstoryError, Busy, Unconfirmed
from backstory.services.progress import SILENT, Progress
from backstory.services.project import Project
from backstory.services.sharing import links, pulling
from backstory.services.sharing.links import Link, Reach
from backstory.services.sharing.pulling import Pulled

if TYPE_CHECKING:
    from backstory.services.sharing.outbox import Preview
    from backstory.services.sharing.pushing import Pushed, PushPlan

S = TypeVar("S")
T = TypeVar("T")
_MANUAL = Reach()


class Plans(Struct):
    each: "list[PushPlan]"
    pulled: Pulled
    """Its `failures` are the remotes that have no plan."""

    @property
    def due(self) -> "list[PushPlan]":
        return [plan for plan in self.each if not plan.is_empty]

    @property
    def notes(self) -> list[str]:
        return [note for plan in self.each for note in plan.notes]

    @property
    def remotes(self) -> str:
        return " and ".join(plan.remote for plan in self.each)

    @property
    def preview(self) -> "Preview":
        from backstory.services.sharing import outbox

        return outbox.combined(plan.preview for plan in self.each)


class Sent(Struct):
    pushed: "Pushed"
    """To all remotes together."""
    reached: list[str]
    failures: list[str]


def pull(project: Project, progress: Progress = SILENT, reach: Reach = _MANUAL) -> Pulled:
    return together(*_each(linked(project), lambda link: link.pull(reach, progress)))


def plan(project: Project, progress: Progress = SILENT, only: Sequence[Link] = ()) -> Plans:
    """Raises Unverified."""
    plans, failures = _each(only or linked(project), lambda link: link.plan(_MANUAL, progress))
    return Plans(plans, together([plan.pulled for plan in plans], failures))


def push(project: Project, approved: Plans, progress: Progress = SILENT) -> Sent:
    from backstory.services.sharing import pushing

    by_label = {link.label: link for link in links.of(project)}
    if any(plan.remote not in by_label for plan in approved.due):
        raise pushing.changed()
    whole, reached = pushing.Pushed(), []

    def send(plan: "PushPlan") -> None:
        pushed = by_label[plan.remote].push(plan, progress)
        reached.extend([] if pushed.is_empty else [plan.remote])
        for name, value in asdict(pushed).items():
            if value not in (None, 0):
                setattr(whole, name, value)

    return Sent(whole, reached, _each(approved.due, send)[1])


def linked(project: Project) -> list[Link]:
    if found := links.of(project):
        return found
    raise pulling.not_linked()


def set_auto_push(project: Project, wanted: bool) -> None:
    """For the remotes that are linked now. One that is linked later needs its own word."""
    answer = repos.answer_for(project.binding)
    differs = any(link.auto_push != wanted for link in (linked if wanted else links.of)(project))
    if answer and differs:
        answer.auto_push = wanted and bool(answer.remote)
        if answer.mubit:
            answer.mubit.auto_push = wanted
        repos.remember(project.binding, answer)


def together(each: Iterable[Pulled], failures: Sequence[str] = ()) -> Pulled:
    whole = Pulled(failures=list(failures))
    for pulled in each:
        whole.sessions += pulled.sessions
        whole.knowledge += pulled.knowledge
        whole.usage += pulled.usage
        whole.forgotten += pulled.forgotten
        whole.joined = whole.joined or pulled.joined
        whole.set_aside = pulled.set_aside or whole.set_aside
        whole.problems |= pulled.problems
    return whole


def _each(subjects: Sequence[S], do: Callable[[S], T]) -> tuple[list[T], list[str]]:
    """The results, and why the rest have none. Raises if all fail."""
    results, failures = [], []
    for subject in subjects:
        try:
            results.append(do(subject))
        except (Busy, Unconfirmed):
            raise
        except BackstoryError as error:
            failures.append(error)
    if failures and not results:
        first, *others = failures
        first.message = " ".join([first.message, *(error.message for error in others)])
        raise first
    return results, [error.with_hint for error in failures]
