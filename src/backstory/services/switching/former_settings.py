"""What a person chose in Codaph and `coding`, and taking it over. Their files are only read."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from backstory.agents.base import Json, mapping, string
from backstory.config import bindings, keys, repos, settings, teams, yaml_files
from backstory.config.home import home
from backstory.config.settings import Automation
from backstory.config.variables import variable
from backstory.model.errors import BackstoryError
from backstory.model.mubit.mubit_wire import HOSTED, HOSTED_KEY
from backstory.model.names import checked_label, project_of_origin
from backstory.services.project import checkout_of
from backstory.system import files, jsonc
from backstory.system.git import Git


class Former(Struct):
    """Only what is not chosen here already."""

    root: str
    actor: str = ""
    project: str = ""
    automation: Automation | None = None
    teams: list[str] = field(default_factory=list)
    mubit_key: str = ""
    by_session: bool = False
    """Whether Codaph used a Mubit run for each session."""
    remote: str = ""
    """`coding`'s, to be read."""
    problems: list[str] = field(default_factory=list)

    def choices(self) -> dict[str, str]:
        """What `adopt` would set, in words."""
        usual = msgspec.to_builtins(Automation())
        switches = msgspec.to_builtins(self.automation or Automation()).items()
        unusual = (f"{name} {str(on).lower()}" for name, on in switches if on != usual[name])
        found = {"Actor": self.actor, "Project": self.project, "Automation": ", ".join(unusual)}
        found["Teams"] = ", ".join(self.teams)
        scope = "session" if self.by_session else "project"
        found["Mubit"] = self.mubit_key and f"a key, and {scope} scope; it links nothing by itself"
        return {name: value for name, value in found.items() if value}


def found(cwd: Path) -> Former:
    """A file that cannot be used is named, and stops nothing."""
    checkout = checkout_of(cwd)
    former = Former(str(checkout.main or checkout.top))
    is_bound = bindings.of_checkout(checkout) is not None
    steps: list[Callable[[Former], None]] = [_coding_remote]
    if not (is_bound and _asked(former).exists()):
        steps += [_codaph, _coding_teams]
    for step in steps:
        try:
            step(former)
        except (OSError, BackstoryError) as error:
            former.problems.append(str(error))
    if is_bound:  # Its history already has an id.
        former.project = ""
    elif former.project:
        origin = Git(checkout.git_dir).setting("remote.origin.url")
        if former.project.casefold() == project_of_origin(origin):
            former.project = ""
    return former


def adopt(former: Former) -> None:
    chosen = settings.load()
    chosen.actor = former.actor or chosen.actor
    if former.project or former.automation:
        here = chosen.editable(Path(former.root))
        here.project = former.project or here.project
        here.automation = former.automation or here.automation
    if former.mubit_key:
        keys.save(HOSTED, former.mubit_key)
        chosen.mubit_endpoint = HOSTED
        chosen.mubit_run_scope = "session" if former.by_session else chosen.mubit_run_scope
    if chosen != settings.load():
        settings.save(chosen)
    if former.teams:
        path = _coding("teams.yaml")
        theirs = _folded(yaml_files.plain(yaml_files.parse(path, files.read(path))))
        with teams.edited() as ours:
            key = teams.key_in(ours, "teams")
            if is_first := not ours.get(key):
                ours[key] = {}
            ours[key].update({name: _folded(theirs["teams"])[name] for name in former.teams})
            for name in ("active", "discovery"):
                if is_first and name in theirs and teams.key_in(ours, name) not in ours:
                    ours[name] = theirs[name]


def note_answered(former: Former) -> None:
    files.replace(_asked(former), b"", durable=False)


def codaph_actor() -> str:
    with suppress(OSError, BackstoryError):
        return string(_json(Path.home() / ".codaph/settings.json").get("mubitActorId")).strip()
    return ""


def _asked(former: Former) -> Path:
    return home() / "cache/asked" / blake2b(os.fsencode(former.root), digest_size=8).hexdigest()


def _codaph(former: Former) -> None:
    root, path, chosen = Path(former.root), Path.home() / ".codaph/settings.json", settings.load()
    theirs, bound, ours = _json(path), bindings.load_all(), chosen.for_checkout(root)
    here = _for_checkout(theirs.get("projects"), root)
    shared = _json(root / ".codaph/project.json")
    if (actor := codaph_actor()) and not (chosen.actor or bound):
        former.actor = checked_label("the actor's id", actor)
    project = string(here.get("mubitProjectId"))
    # The project file came with the clone, so it may not join this to another checkout.
    suggested = string(shared.get("mubitProjectId"))
    if not project and all(b.project.value.casefold() != suggested.casefold() for b in bound):
        project = suggested
    if project.strip() and not ours.project:
        former.project = checked_label("the project's id", project)
    key = string(theirs.get("mubitApiKey")).strip()
    # With that variable, the key is for some other address.
    if re.match(HOSTED_KEY, key) and not (chosen.mubit_endpoint or variable("mubit_endpoint")):
        former.mubit_key = key
        former.by_session = (here.get("mubitRunScope") or shared.get("mubitRunScope")) == "session"
    known = msgspec.to_builtins(Automation())
    switches = mapping(here.get("syncAutomation")).items()
    try:
        wanted = {name: value for name, value in switches if name in known and value is not None}
        automation = msgspec.convert(wanted, Automation, strict=False)
    except msgspec.ValidationError as error:
        raise BackstoryError(f"{path} cannot be used: {error}.") from None
    if automation != Automation() and not ours.automation:
        former.automation = automation


def _coding_teams(former: Former) -> None:
    if (path := _coding("teams.yaml")).exists():
        former.teams = sorted(teams.load(path).teams.keys() - teams.load().teams.keys())


def coding_remote(root: Path) -> str:
    former = Former(str(root))
    with suppress(OSError, BackstoryError):
        _coding_remote(former)
    return former.remote


def _coding_remote(former: Former) -> None:
    root = Path(former.root)
    # Text pasted from a page has no-break spaces, which YAML takes for part of a name.
    data = files.read(path := _coding("repos.yaml"))
    data = re.sub(rb"(?m)(?:^|(?<=:))(?: |\xc2\xa0)+", lambda m: b" " * len(m[0].decode()), data)
    answers = mapping(yaml_files.plain(data and yaml_files.parse(path, data))).get("repos")
    if remote := string(_for_checkout(answers, root).get("remote")):
        former.remote = repos.resolved(remote, root)


def _coding(name: str) -> Path:
    return Path.home() / ".coding" / name


def _for_checkout(by_path: Any, root: Path) -> Json:
    entries = ((os.path.expanduser(path), entry) for path, entry in mapping(by_path).items())
    return next((mapping(e) for p, e in entries if os.path.realpath(p) == str(root)), {})


def _folded(fields: Any) -> Json:
    return {name.strip().lower(): value for name, value in mapping(fields).items()}


def _json(path: Path) -> Json:
    data = files.read(path)
    try:
        return mapping(jsonc.loads(data)) if data.strip() else {}
    except (ValueError, RecursionError) as error:
        raise BackstoryError(f"{path} cannot be used: {error}.") from None
