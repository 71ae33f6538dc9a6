"""`kb`."""

import sys
from datetime import timedelta
from pathlib import Path

import click

from backstory.cli import options, output
from backstory.cli.output import Field, line, styled
from backstory.model.display import stamp
from backstory.model.errors import BadUsage
from backstory.model.events import EPOCH
from backstory.model.graph import Entity
from backstory.model.sessions import one_line
from backstory.services import background, knowledge, scoping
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
        return sys.stdin.buffer.read(4 * knowledge.MAX_TEXT + 8).decode("utf-8-sig", "replace")
    return " ".join(words)


def _when(entity: Entity) -> str:
    return stamp(EPOCH + timedelta(milliseconds=entity.updated)) if entity.updated else ""


def _done(verb: str, entity: Entity, as_json: bool) -> None:
    background.wake()
    if as_json:
        output.report(id=entity.id)
    else:
        output.say(f"{verb} {line(entity.id[-8:], fg='yellow')}: {line(one_line(entity.text, 60))}")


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
@options.limit(0)
@options.team
def list_(teams: tuple[str, ...], kind: str | None, limit: int, as_json: bool) -> None:
    """List knowledge, newest first."""
    found = knowledge.entities(scoping.for_person(Path.cwd(), teams), kind)[: limit or None]
    if as_json:
        output.report(entities=found)
    elif not found:
        output.say('Nothing yet. Add some with: backstory kb add "what you learned"')
    else:
        rows = [(e.id[-8:], _when(e), e.actor, e.kind, one_line(e.text, 300)) for e in found]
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
        output.report(entity, private=detail.private, relations=detail.relations)
        return
    fields: list[Field] = [("Id", entity.id, ""), ("Kind", entity.kind, "private" * detail.private)]
    fields.append(("By", entity.actor or "unknown", _when(entity)))
    fields += [("Session", source, "") for source in entity.sources]
    fields += [("Link", f"{r.from_id[-8:]} {r.type} {r.to_id[-8:]}", "") for r in detail.relations]
    output.page([styled(entity.text), "", *output.field_lines(fields)])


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
        output.say(
            line(f"{'Unlinked' if remove else 'Linked'} {source[-8:]} {relation} {target[-8:]}")
        )


for _command in (add, list_, show, edit, delete, link):
    kb_command.add_command(_command)
