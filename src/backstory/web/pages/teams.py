"""Which repository is in which team, and which teams the pages show."""

import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from unicodedata import normalize

from backstory.config import teams as config
from backstory.model.display import counted
from backstory.model.errors import BackstoryError, BadUsage
from backstory.services.teams import clones, team_editing, team_matrix
from backstory.services.teams.team_matrix import Matrix, Row
from backstory.services.teams.teams import TeamView
from backstory.web.pages import parts
from backstory.web.pages.addresses import Address
from backstory.web.pages.tree import Content, Node, h
from backstory.web.pages.view import Action, Done, View
from backstory.web.site import Visit

_OVERRIDDEN = "BACKSTORY_TEAMS or CODING_TEAMS fixes the selection for this server."
_ROWS, _LABEL = 100, 60


def view(visit: Visit, at: Address) -> View:
    matrix = team_matrix.matrix()
    name = h(
        "input",
        name="team",
        placeholder="New team's name",
        aria_label="New team's name",
        required=True,
        autocomplete="off",
        key=len(matrix.teams),
    )
    missing = [
        h("p.note", f"{team.label} also lists what is not here: {', '.join(team.missing)}")
        for team in matrix.teams
        if team.missing
    ]
    body = [
        parts.heading(
            "Teams",
            "Agents in a team's repositories learn from each other.",
            parts.action("add-team", name, h("button.primary", "Add team")),
        ),
        parts.card(
            "Active selection",
            h("p.note", "What these pages show you. It never changes what an agent is told."),
            selector({}) or h("p.note", "With no teams, every repository is shown."),
        ),
        parts.card(
            "Repositories",
            _matrix(matrix, at),
            missing,
            beside=parts.action("sync-teams", h("button", "Pull listed remotes"))
            if any(team.missing for team in matrix.teams) or any(r.pull_only for r in matrix.repos)
            else None,
        ),
    ]
    return View("Teams", body)


def selector(counts: Mapping[str, int]) -> Node | None:
    """A mistake in the file is for the page to report."""
    try:
        file = config.load()
    except (BackstoryError, OSError):
        return None
    active = config.selection(file.active)
    labels = {name: team.label for name, team in file.teams.items()}
    labels |= {name: name for name in active if name not in labels}
    is_fixed = bool(config.selection([]))
    buttons = [
        h(
            "button.toggle",
            h("span", label),
            h("small", f"{counts[name]:,}") if name in counts else None,
            name="team",
            value=name,
            aria_pressed=str(name in active if name else not active).lower(),
            disabled=is_fixed,
        )
        for name, label in {"": "All teams", **labels}.items()
    ]
    note = h("p.note", _OVERRIDDEN) if is_fixed else None
    form = parts.action("select", buttons)
    return h(".selection", h("h2", "Showing"), form, note) if labels else None


def _matrix(matrix: Matrix, at: Address) -> Content:
    if not matrix.repos:
        return parts.empty("None is set up", parts.with_commands("Run `backstory init` in one."))
    repos = sorted(matrix.repos, key=lambda repo: (repo.project, repo.place))
    start = parts.first_shown(at, _ROWS, len(repos))
    head = h("tr", h("th", "Repository", scope="col"), map(_column, matrix.teams))
    rows = [
        h(
            "tr",
            h(
                "th",
                repo.project,
                parts.badge("pull only") if repo.pull_only else None,
                h("small", repo.place),
                scope="row",
            ),
            (_cell(repo, team) for team in matrix.teams),
        )
        for repo in repos[start : start + _ROWS]
    ]
    table = h(".sideways", h("table.figures.matrix", h("thead", head), h("tbody", rows)))
    return table, parts.pager(at, start, _ROWS, len(repos), "repositories")


def _column(team: TeamView) -> Node:
    remove = parts.action(
        "remove-team",
        h("button.quiet", "Remove", aria_label=f"Remove {team.label}"),
        confirm=f"Remove the team {team.label}? No history is deleted.",
        team=team.id,
    )
    return h("th", h("b", team.label), remove, scope="col", title=team.description or None)


def _cell(repo: Row, team: TeamView) -> Node:
    why = repo.teams.get(team.id)
    box = h(
        "button.toggle",
        aria_pressed=str(bool(why)).lower(),
        aria_label=f"{repo.project} in {team.label}",
        title=why,
        data_row="",
    )
    return h(
        "td", parts.action("member", box, team=team.id, repo=repo.key, wanted="" if why else "1")
    )


def _select(_visit: Visit, _at: Address, fields: dict[str, str]) -> Done:
    file, name = config.load(), fields["team"]
    toggled = set(file.active) ^ {name} if name else set()
    team_editing.use([team for team in file.teams if team in toggled])
    return Done()


def _member(_visit: Visit, _at: Address, fields: dict[str, str]) -> Done:
    team_matrix.set_member(fields["team"], fields["repo"], bool(fields["wanted"]))
    return Done()


def _add(_visit: Visit, _at: Address, fields: dict[str, str]) -> Done:
    label, known = " ".join(fields["team"].split()), config.load().teams
    if not 0 < len(label) <= _LABEL:
        raise BadUsage(f"A team's name has 1 to {_LABEL} characters.", hint="Choose another.")
    if any(label.casefold() in (name, team.label.casefold()) for name, team in known.items()):
        raise BadUsage(f"There is already a team {label}.", hint="Choose another name.")
    plain = normalize("NFKD", label).encode("ascii", "ignore").decode().lower()
    stem = "-".join(re.findall(r"[a-z0-9][a-z0-9._]*", plain))[:_LABEL] or "team"
    name = next(each for n in count(1) if (each := stem + f"-{n}" * (n > 1)) not in known)
    team_editing.add(Path.home(), name, (), (), label, None)
    return Done(f"Added {label}. Tick its repositories.")


def _remove(_visit: Visit, _at: Address, fields: dict[str, str]) -> Done:
    team_editing.remove(Path.home(), fields["team"], ())
    return Done("Removed the team.")


def _sync(_visit: Visit, _at: Address, _fields: dict[str, str]) -> Done:
    pulled = clones.sync()
    if errors := [clone.error for clone in pulled if clone.error]:
        raise BackstoryError(" ".join(errors))
    return Done(f"Pulled {counted(sum(clone.sessions for clone in pulled), 'session')}.")


ACTIONS: dict[str, Action] = {
    "select": _select,
    "member": _member,
    "add-team": _add,
    "remove-team": _remove,
    "sync-teams": _sync,
}
