"""`recall`, `brief` and `digest`."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import click

from backstory.cli import options, output
from backstory.cli.output import line, styled
from backstory.cli.transcript_view import prose
from backstory.learning.observations import Digest, gist
from backstory.model.dates import boundary
from backstory.model.display import counted, stamp
from backstory.model.errors import BadUsage
from backstory.model.events import moment_of
from backstory.model.knowledge.graph import Entity
from backstory.model.names import short_entity, short_session
from backstory.services import background, scoping
from backstory.services.browsing import sessions
from backstory.services.knowledge import digesting
from backstory.services.project import Project, project_at
from backstory.services.recalling import injections, recall

_HEADINGS = {
    "decision": "Standing decisions",
    "dead-end": "Known dead ends",
    "gotcha": "Gotchas",
    "convention": "Conventions",
    "how-to": "How to",
}
_TURNS_A_TOPIC = 6


@options.command("recall")
@click.argument("prompt", nargs=-1)
@click.option("--session", metavar="ID", help="The agent's session, which is told nothing twice.")
@click.option("--explain", is_flag=True, help="Show why each candidate was or was not used.")
@click.option("--log", "show_log", is_flag=True, help="Show what agents were told here instead.")
@click.option("--batch", is_flag=True, help="Read a prompt a line; print a JSON answer a line.")
def recall_command(
    prompt: tuple[str, ...],
    session: str | None,
    explain: bool,
    show_log: bool,
    batch: bool,
    as_json: bool,
) -> None:
    """Show what an agent would be told about a prompt."""
    if bool(prompt) + batch + show_log != 1:
        raise BadUsage("Give one of a prompt, --batch and --log.", "See `backstory recall --help`.")
    if show_log:
        _show_log(project_at(Path.cwd()), as_json)
        return
    for text in output.lines_typed() if batch else [" ".join(prompt)]:
        found = recall.recall(Path.cwd(), text, session)
        if as_json or batch:
            why = {"reason": found.reason, "weighed": found.weighed} if explain else {}
            output.report(items=found.items, markdown=found.markdown, **why)
            continue
        if found.markdown:
            output.say(found.markdown)
        if explain:
            rows = [
                (short_entity(w.id), w.kind, w.words, w.meaning or "", w.relevance, w.verdict)
                for w in found.weighed
            ]
            headings = ("ID", "KIND", "WORDS", "MEANING", "RELEVANCE", "VERDICT")
            output.say(
                "\n".join([line(found.reason), *(output.table(headings, rows) if rows else ())])
            )
    background.wake()


def _show_log(project: Project, as_json: bool) -> None:
    entries = injections.recent(project, 200)
    if as_json:
        output.report(injections=entries)
    elif not entries:
        output.say("No agent has been told anything here.")
    else:
        rows = [
            (
                stamp(e.ts),
                short_session(e.session or "-"),
                e.tokens,
                ", ".join(f"{kind} {short_entity(id_)}" for _, kind, id_ in e.items),
            )
            for e in entries
        ]
        output.page(output.table(("WHEN", "SESSION", "TOKENS", "ITEMS"), rows, ["TOKENS"]))


@options.command("brief")
@options.team
def brief_command(teams: tuple[str, ...], as_json: bool) -> None:
    """Show a newcomer the components, decisions and dead ends."""
    scope = scoping.for_person(Path.cwd(), teams)
    background.learn_if_no_worker(*scope)
    distinct = {project.id: project for project in reversed(scope)}
    briefs = [digesting.brief(project) for project in reversed(distinct.values())]
    if as_json:
        output.report(briefs=briefs)
    else:
        output.page(row for brief in briefs for row in _brief_lines(scope, brief))
    background.wake()


@options.command("digest")
@click.option(
    "--since", metavar="WHEN", default="today", help="A date, `yesterday`, or an age such as 1w."
)
@click.option("--until", metavar="WHEN", help="Likewise; a day is included.")
@options.team
def digest_command(since: str, until: str | None, teams: tuple[str, ...], as_json: bool) -> None:
    """Show what was done and learned, by day and topic."""
    now = datetime.now().astimezone()
    start, end = boundary(since, now, False), boundary(until, now, True) if until else None
    scope = scoping.for_person(Path.cwd(), teams)
    background.learn_if_no_worker(*scope)
    digests, learned = (
        digesting.digests(scope, start, end),
        digesting.learned_between(scope, start, end),
    )
    if as_json:
        output.report(digests=digests, learned=learned)
    elif not digests and not learned:
        output.say(f"Nothing since {stamp(start)}. Try --since 1w.")
    else:
        rows = [row for digest in digests for row in _digest_lines(scope, digest)]
        output.page([*rows, *_knowledge_lines(scope, "Learned", learned, 1)])


def _bullet(text: str, citation: str) -> Iterator[str]:
    first, *rest = prose(text, "  ")
    yield from ("- " + first[2:], *rest, f"  {line(citation, dim=True)}")


def _heading(text: str, level: int = 2) -> Iterator[str]:
    yield from (line(f"{'#' * level} {text}", bold=True), "")


def _knowledge_lines(
    scope: list[Project], heading: str, entities: list[Entity], level: int = 2
) -> Iterator[str]:
    if entities:
        yield from _heading(heading, level)
        for entity in entities:
            day = stamp(moment_of(entity.written))[:10]
            source = [f"session {sessions.short_id(scope, s)}" for s in entity.sources[:1]]
            facts = [entity.actor, day, *source, f"knowledge {short_entity(entity.id)}"]
            yield from _bullet(
                gist(entity.text, 500),
                ", ".join(facts + ["pinned"] * entity.is_pinned),
            )
        yield ""


def _brief_lines(scope: list[Project], brief: digesting.Brief) -> Iterator[str]:
    yield from _heading(brief.project, 1)
    if not (brief.components or brief.knowledge or brief.people):
        yield "Nothing yet. `backstory sync` captures your sessions and pulls your teammates'."
    if brief.components:
        yield from _heading("Main components")
        for part in brief.components:
            text = f"{part.name}: {counted(part.sessions, 'session')}, by {', '.join(part.people)}"
            latest = f"(latest {sessions.short_id(scope, part.latest)})"
            yield f"- {line(text)} {line(latest, dim=True)}"
        yield ""
    for kind, heading in _HEADINGS.items():
        yield from _knowledge_lines(scope, heading, brief.knowledge.get(kind, []))
    others = [
        entity
        for kind, found in brief.knowledge.items()
        if kind not in _HEADINGS
        for entity in found
    ]
    yield from _knowledge_lines(scope, "Notes", others[:6])
    if brief.people:
        yield from _heading("Who is working on what")
        for work in brief.people:
            cited = f"{stamp(work.ts)[:10]}, session {sessions.short_id(scope, work.session)}"
            yield from _bullet(f"{work.actor}: {work.title}", cited)
        yield ""


def _digest_lines(scope: list[Project], digest: Digest) -> Iterator[str]:
    yield from _heading(f"{digest.project}, {digest.day:%A %Y-%m-%d}", 1)
    for topic in digest.topics:
        yield from _heading(topic.name)
        for turn in topic.observations[:_TURNS_A_TOPIC]:
            text = " → ".join(gist(part, 160) for part in (turn.intent, turn.result) if part)
            yield from _bullet(
                text, f"{turn.actor}, session {sessions.short_id(scope, turn.session)}"
            )
        if (more := len(topic.observations) - _TURNS_A_TOPIC) > 0:
            yield styled(f"- and {counted(more, 'more turn')}", dim=True)
        yield ""
