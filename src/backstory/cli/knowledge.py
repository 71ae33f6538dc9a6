"""`kb`."""

from pathlib import Path

import click
from msgspec.structs import asdict

from backstory.cli import bars, options, output
from backstory.cli.output import line
from backstory.cli.transcript_view import prose
from backstory.model.display import counted
from backstory.model.errors import BadUsage
from backstory.model.knowledge.graph import Entity
from backstory.model.knowledge.graph_display import knowledge_facts, marks, updated
from backstory.model.names import short_entity
from backstory.model.sessions import one_line
from backstory.services import background, scoping
from backstory.services.knowledge import knowledge, standing
from backstory.services.project import project_at

_KINDS = "decision, dead-end, gotcha, convention, how-to, note or a word of your own"


@click.group("kb")
@options.cwd
def kb_command() -> None:
    """Write and read the team's knowledge.

    An ID is the eight characters that `kb list` shows, or the whole id.
    """


def _text(words: tuple[str, ...]) -> str:
    if words == ("-",):
        return output.piped(knowledge.MAX_TEXT)
    return " ".join(words)


def _done(verb: str, entity: Entity, as_json: bool) -> None:
    background.wake()
    if as_json:
        output.report(id=entity.id)
    else:
        name = line(short_entity(entity.id), fg="yellow")
        output.say(f"{verb} {name}: {line(one_line(entity.text, 60))}")


@options.command("add")
@click.argument("text", nargs=-1, required=True)
@click.option("--kind", default="note", help=f"{_KINDS}.")
@click.option(
    "--session", "sources", metavar="ID", multiple=True, help="A session that it came from."
)
def add(text: tuple[str, ...], kind: str, sources: tuple[str, ...], as_json: bool) -> None:
    """Record one fact. A TEXT of - reads standard input."""
    _done("Added", knowledge.add(project_at(Path.cwd()), _text(text), kind, sources), as_json)


@options.command("list")
@click.option("--kind", help=f"Only one kind: {_KINDS}.")
@click.option("--all", "retired", is_flag=True, help="Include what is retired.")
@options.limit(0)
@options.team
def list_(
    kind: str | None, retired: bool, limit: int, teams: tuple[str, ...], as_json: bool
) -> None:
    """List knowledge, newest first."""
    scope = scoping.for_person(Path.cwd(), teams)
    background.learn(*scope)
    found = knowledge.entities(scope, kind, retired, limit)
    stale = standing.staleness(scope, found)
    if as_json:
        output.report(
            entities=[asdict(entity) | {"stale": stale.get(entity.id)} for entity in found]
        )
    elif not found:
        output.say('Nothing yet. Add some with: backstory kb add "what you learned"')
    else:
        rows = [
            (
                short_entity(e.id),
                updated(e),
                e.actor,
                e.kind,
                "".join(f"({m}) " for m in marks(e, stale.get(e.id))) + one_line(e.text, 300),
            )
            for e in found
        ]
        output.page(
            output.table(("ID", "UPDATED", "WHO", "KIND", "TEXT"), rows, optional=["UPDATED"])
        )


@options.command("show")
@click.argument("id_", metavar="ID")
@options.team
def show(id_: str, teams: tuple[str, ...], as_json: bool) -> None:
    """Show one entry, with its sources and links."""
    detail = knowledge.show(scoping.for_person(Path.cwd(), teams), id_)
    entity = detail.entity
    if as_json:
        output.report(
            entity, private=detail.private, stale=detail.stale, relations=detail.relations
        )
        return
    fields = knowledge_facts(entity, detail.private, detail.stale, detail.relations)
    output.page([*prose(entity.text, ""), "", *output.field_lines(fields)])


@options.command("edit")
@click.argument("id_", metavar="ID")
@click.argument("text", nargs=-1)
@click.option("--kind", help=f"{_KINDS}.")
def edit(id_: str, text: tuple[str, ...], kind: str | None, as_json: bool) -> None:
    """Replace an entry's text or kind."""
    if not text and kind is None:
        raise BadUsage("There is nothing to change.", hint="Give the new text, or --kind.")
    edited = knowledge.edit(project_at(Path.cwd()), id_, _text(text) if text else None, kind)
    _done("Changed", edited, as_json)


@options.command("delete")
@click.argument("id_", metavar="ID")
def delete(id_: str, as_json: bool) -> None:
    """Delete an entry. Git history keeps it; `scrub` does not."""
    _done("Deleted", knowledge.delete(project_at(Path.cwd()), id_), as_json)


@options.command("link")
@click.argument("first", metavar="FROM")
@click.argument("second", metavar="TO")
@click.option(
    "--type", "type_", default="related_to", show_default=True, help="How FROM relates to TO."
)
@click.option("--remove", is_flag=True, help="Remove the link instead.")
def link(first: str, second: str, type_: str, remove: bool, as_json: bool) -> None:
    """Link two entries."""
    source, relation, target = knowledge.link(project_at(Path.cwd()), first, type_, second, remove)
    if as_json:
        output.report(from_id=source, type=relation, to_id=target)
    else:
        verb = "Unlinked" if remove else "Linked"
        output.say(line(f"{verb} {short_entity(source)} {relation} {short_entity(target)}"))


def _marking(name: str, mark: str, help_text: str) -> click.Command:
    @options.command(name)
    @click.argument("id_", metavar="ID")
    @click.option("--undo", is_flag=True, help="Take the mark off.")
    def command(id_: str, undo: bool, as_json: bool) -> None:
        entity = knowledge.mark(project_at(Path.cwd()), id_, **{mark: None if undo else True})
        _done(f"No longer {mark}" if undo else mark.title(), entity, as_json)

    command.help = help_text
    return command


@options.command("supersede")
@click.argument("id_", metavar="ID")
@click.argument("text", nargs=-1, required=True)
def supersede(id_: str, text: tuple[str, ...], as_json: bool) -> None:
    """Retire an entry, and record what holds now."""
    _done("Added", knowledge.supersede(project_at(Path.cwd()), id_, _text(text)), as_json)


@options.command("mute")
@click.argument("name")
@click.option("--undo", is_flag=True, help="Hear them again.")
def mute(name: str, undo: bool, as_json: bool) -> None:
    """Keep a person's, or one writer's, work from your agents."""
    muted = standing.mute(name, not undo)
    if as_json:
        output.report(muted=muted)
    else:
        output.say(line(f"Muted: {', '.join(muted) or 'nobody'}."))


@options.command("extract")
@click.argument("session", required=False)
@click.option(
    "--model", is_flag=True, help="Also send your newest sessions, or SESSION, to the model."
)
def extract(session: str | None, model: bool, as_json: bool) -> int:
    """Draw insights from your sessions now."""
    from backstory.services.knowledge import learning

    project = project_at(Path.cwd())
    with bars.progress() as progress:
        learned = learning.catch_up(project, progress)
        asked = learning.with_model(project, session, progress) if model else None
    background.wake()
    if as_json:
        output.report(rules=learned, model=asked)
    for who, done in () if as_json else (("The rules", learned), ("The model", asked)):
        if done:
            output.say(
                f"{who} read {counted(done.sessions, 'session')}: {done.insights:,} learned."
            )
            if done.note:
                output.warn(done.note)
    return int(bool(asked and asked.note))


pin = _marking("pin", "pinned", "Rank an entry higher, and put it first in the brief.")
retire = _marking("retire", "retired", "Stop telling anyone an entry, but keep it on record.")
for _command in (add, list_, show, edit, pin, retire, supersede, delete, link, mute, extract):
    kb_command.add_command(_command)
kb_command.add_command(edit, "correct")
