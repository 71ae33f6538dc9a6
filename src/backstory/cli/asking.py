"""`ask`."""

from collections.abc import Iterator
from pathlib import Path

import click

from backstory.cli import options, output
from backstory.cli.output import line, styled
from backstory.cli.transcript_view import prose
from backstory.config import settings
from backstory.model.display import NO_ANSWER, stamp
from backstory.model.errors import BadUsage
from backstory.model.events import KNOWLEDGE
from backstory.model.names import short_entity
from backstory.services import background, scoping
from backstory.services.browsing import sessions
from backstory.services.project import Project, project_at
from backstory.services.searching import asking
from backstory.services.searching.asking import Answer


@options.command("ask")
@click.argument("question", nargs=-1, required=True)
@click.option("--session", metavar="ID", help="Ask about one session.")
@click.option("--mubit", is_flag=True, help="Send the question to the linked Mubit service or hub.")
@options.team
def ask_command(
    question: tuple[str, ...],
    session: str | None,
    mubit: bool,
    teams: tuple[str, ...],
    as_json: bool,
) -> None:
    """Answer a question, citing who, when and which session.

    It quotes the best passages. With a language model set up (`backstory setup --help`), the
    model writes the answer from those passages alone.
    """
    if mubit or settings.load().llm:
        background.not_in_worker()
    scope = scoping.for_person(Path.cwd(), teams)
    if mubit and teams:
        raise BadUsage("--mubit asks about one project.", hint="Leave out --team.")
    if mubit:
        answer = asking.ask_mubit(project_at(Path.cwd()), " ".join(question), session)
    else:
        answer = asking.ask(scope, " ".join(question), session)
    if as_json:
        output.report(answer)
    else:
        output.page(_answer_lines(scope, answer))
    background.wake()


def _answer_lines(scope: list[Project], answer: Answer) -> Iterator[str]:
    if answer.mode == asking.NONE:
        yield NO_ANSWER
    if answer.answer:
        yield from prose(answer.answer, "")
        yield ""
    several = len({project.id for project in scope}) > 1
    for cited in answer.citations:
        source = f"{cited.kind} {short_entity(cited.id)}" if cited.kind == KNOWLEDGE else cited.kind
        source += f" in session {sessions.short_id(scope, cited.session)}" if cited.session else ""
        facts = [cited.actor, stamp(cited.ts)[:10], source, *[cited.project] * several]
        yield f"{styled(f'[{cited.number}]', fg='yellow')} {line(', '.join(facts), dim=True)}"
        if not answer.answer:
            yield from prose(cited.text, "    ")
            yield ""
    for note in answer.notes:
        yield from prose(note, "", dim=True)
