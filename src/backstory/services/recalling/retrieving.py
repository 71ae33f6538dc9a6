"""`recall` for a program that says where its agent is at work."""

from collections.abc import Sequence
from pathlib import Path

from backstory.config import teams
from backstory.model import scope
from backstory.model.names import words_in
from backstory.model.quoting import quoted, tokens_in
from backstory.services import background, scoping, selection
from backstory.services.project import Project, all_projects
from backstory.services.recalling import injections, recall
from backstory.services.recalling.recall import Recall
from backstory.services.searching import search


def retrieve(
    prompt: str,
    budget: int,
    cwd: Path | None,
    project_id: str | None,
    asked: Sequence[str],
    session: str | None,
) -> Recall:
    """The agent is at `cwd`, or else in that project's checkout, and teams only narrow its scope.

    With neither, the scope is the teams named. The active selection plays no part.
    """
    if cwd is None and project_id:
        cwd = next((p.root for p in selection.narrowed(all_projects(), project_id)), None)
    names = words_in(*asked)
    if cwd:
        allowed = _narrowed(scoping.for_agent(cwd), names)
    else:
        allowed = selection.projects(names) if names and not project_id else []
    if not allowed:
        return Recall(reason="No repository that is set up was named, by folder, project or team.")
    background.learn_if_no_worker(*allowed)
    with search.one_by_meaning:
        result = recall.choose(allowed, prompt, session, injections.told(session))
    fitting: list[recall.Item] = []
    for item in result.items:
        if tokens_in(markdown := quoted(map(recall.line_of, [*fitting, item]))) <= budget:
            fitting.append(item)
            result.markdown = markdown
    result.items = fitting
    if fitting and cwd:
        ids = [(item.project, item.kind, item.id) for item in fitting]
        injections.log(allowed[0], session, ids, tokens_in(result.markdown))
    return result


def _narrowed(allowed: list[Project], names: list[str]) -> list[Project]:
    if not names or len(allowed) < 2:
        return allowed
    world = scoping.World(teams.load())
    members = scope.for_agent(world.repo_of(allowed[0]), world.teams, world.repos, names)
    return [project for project in allowed if project.binding.writer in members]
