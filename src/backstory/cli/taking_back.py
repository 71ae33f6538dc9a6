"""`private`, `forget` and `scrub`."""

from collections.abc import Iterator
from pathlib import Path

import click

from backstory.cli import bars, options, output, switching
from backstory.cli.output import Field, line, styled
from backstory.model.display import counted
from backstory.model.errors import BadUsage
from backstory.model.names import short_session
from backstory.model.redaction.fingerprints import is_distinctive
from backstory.model.sessions import one_line
from backstory.services.project import project_at
from backstory.services.sharing.sync_wording import IF_REFUSED
from backstory.services.taking_back import forgetting, privacy, scrubbing
from backstory.services.taking_back.forgetting import Receipt, Target

_REMOTE = {
    "clean": "holds none of what was purged",
    "rewritten": "has a new history, without what was purged",
    "deleted": "has deleted it, and refuses it from now on",
    "kept": "had its entries overwritten, but cannot delete them from its activity log",
    "partly": "still has another tool's copy of what was scrubbed",
    "refused": "refused the new history, so its older commits still hold it",
    "waiting": "is not updated yet",
}
_FROM_NOW = {
    True: (
        "From now on",
        "removed from all that this machine captures",
        "`scrub --allow` ends that",
    ),
    False: (
        "From now on",
        "captured like other text, since it could be an ordinary word",
        "`setup --redact PATTERN` keeps it out",
    ),
}
_NEXT = {
    "partly": "Only `backstory forget SESSION` reaches that copy.",
    "refused": IF_REFUSED,
    "waiting": "Run `backstory push` when you can.",
}


@options.command("private")
@click.argument("session", required=False)
@click.option("--undo", is_flag=True, help="Offer it at the next push again.")
def private_command(session: str | None, undo: bool, as_json: bool) -> None:
    """Keep a session on this machine, or list those that are.

    Its subagents, its later forks and any knowledge drawn from it stay too.
    """
    project = project_at(Path.cwd())
    if session is None:
        if undo:
            raise BadUsage("--undo needs a session.", hint="`backstory private` lists them.")
        ids = privacy.private_sessions(project)
        if as_json:
            output.report(sessions=ids)
        else:
            output.say("\n".join(map(line, ids)) or "No session is private.")
        return
    done = privacy.set_private(project, session, not undo)
    if as_json:
        output.report(done)
        return
    output.say(
        line(f"{done.sessions[0]} {'will be offered at the next push' if undo else 'is private'}.")
    )
    if len(done.sessions) > 1:
        output.say(line(f"The same goes for {', '.join(done.sessions[1:])}."))
    if done.already_pushed and not undo:
        output.warn("What you pushed of it stays shared. `backstory forget` takes that back.")


@options.command("forget")
@options.session
@options.yes
def forget_command(session: str, yes: bool, as_json: bool) -> int:
    """Delete a session everywhere, for good.

    It goes from this machine, from the remote's history, and from teammates at their next pull,
    with its subagents and the knowledge drawn only from it. Nothing else is pushed.
    """
    project = project_at(Path.cwd())
    with bars.progress() as progress:
        forgetting.catch_up(project, progress)
    plans = [(p, forgetting.plan_forget(p, id_)) for p, id_ in forgetting.holders(project, session)]
    _confirm("Forget this for good?", [target for _, target in plans], yes)
    with bars.progress() as progress:
        receipts = [forgetting.forget(holder, target, progress) for holder, target in plans]
    return _finish(receipts, as_json)


@options.command("scrub")
@options.yes
@click.option("--allow", is_flag=True, help="Stop removing it from what is captured later.")
def scrub_command(yes: bool, allow: bool, as_json: bool) -> int:
    """Remove one string, such as a leaked secret, everywhere.

    It is read from standard input, so that it stays out of your shell's history. Your own
    sessions and the knowledge are rewritten, here and on the remote. Nothing else is pushed. Unless
    it could be an ordinary word, it is also removed from whatever this machine captures later.
    """
    project = project_at(Path.cwd())
    secret = output.secret("The string", scrubbing.LONGEST).strip()
    if allow:
        scrubbing.allow(secret)
        if as_json:
            output.report(kept_out=False)
        else:
            output.say("It is captured like other text again. What was removed stays removed.")
        return 0
    with bars.progress() as progress:
        forgetting.catch_up(project, progress)
    switching.read_remote_again(project)
    plans = scrubbing.plan_scrub(project, secret)
    if found := [target for _, target in plans if target.sessions or target.knowledge]:
        _confirm("Remove the string from these for good?", found, yes)
    with bars.progress() as progress:
        receipts = [scrubbing.scrub(holder, secret, target, progress) for holder, target in plans]
    kept_out = is_distinctive(secret)
    code = _finish(receipts, as_json, kept_out=kept_out)
    if not as_json:
        output.say("\n" + "\n".join(output.field_lines([_FROM_NOW[kept_out]])))
    if not any(r.events or r.knowledge or r.teammates_sessions for r in receipts):
        output.warn("Nothing here held that string. If you expected it to, check how you typed it.")
    return code


def _confirm(question: str, targets: list[Target], yes: bool) -> None:
    for target in [] if yes else targets:
        fields: list[Field] = [
            ("Session", f"{short_session(id_)}  {one_line(title, 48)}", "")
            for id_, title in target.sessions.items()
        ]
        for other, ids in target.shared_events.items():
            fields.append(("Shared", f"{counted(len(ids), 'event')} that also begin {other}", ""))
        if target.knowledge:
            fields.append(("Knowledge", counted(target.knowledge, "piece"), ""))
        fields += (("Remote", label, remark) for label, remark in target.remotes.items())
        output.say("\n".join(output.field_lines(fields)), error=True)
    output.confirm(question, yes)


def _finish(receipts: list[Receipt], as_json: bool, **more: object) -> int:
    """Exits 1 while there is more to do at a remote."""
    unverified = _UNVERIFIED[0 if any(receipt.remote for receipt in receipts) else 1 :]
    if as_json:
        output.report(receipts[0], elsewhere=receipts[1:], unverified=unverified, **more)
    else:
        for receipt in receipts:
            output.say("\n".join([line(receipt.project, bold=True), *_receipt_lines(receipt), ""]))
        output.say(styled("What cannot be verified", bold=True))
        output.say("\n".join(output.field_lines([("-", text, "") for text in unverified])))
    return int(any(receipt.remote_state in _NEXT for receipt in receipts))


_UNVERIFIED = [
    "The host may keep unreachable objects, and anyone who could read it may have a copy.",
    "Agents' and other tools' own files are untouched. Those events will not be imported again.",
    "If it held a secret, rotate the secret.",
]


def _receipt_lines(receipt: Receipt) -> Iterator[str]:
    purged = f"{counted(receipt.events, 'event')} in {counted(len(receipt.sessions), 'session')}"
    purged += f", and {counted(receipt.knowledge, 'piece')} of knowledge"
    fields: list[Field] = [("Purged", purged, "store, git history, backup and index")]
    for told in receipt.remotes:
        fields.append(("Remote", f"{told.remote} {_REMOTE[told.state]}", ""))
        if told.message:
            fields.append(("Cause", told.message, ""))
        if told.state in _NEXT:
            fields.append(("Next", _NEXT[told.state], ""))
        if told.other_refs:
            refs = ", ".join(told.other_refs[:10])
            fields.append(("Not rewritten", refs, "delete them on the host"))
    if receipt.remote:
        people = ", ".join(receipt.not_yet_purged) or "nobody who has pushed"
        fields.append(("Not yet synced", people, "each teammate's next pull purges their copy"))
    for session, actor in receipt.teammates_sessions.items():
        fields.append(("Also in", f"{session}, by {actor}", "still shared; only they can scrub it"))
    yield from output.field_lines(fields)
