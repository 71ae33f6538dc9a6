"""`ask`."""

from collections.abc import Iterator
from pathlib import Path

import click

from backstory.cli import options, output
from backstory.cli.output import line, styled
from backstory.cli.transcript_view import prose
from backstory.model.display import NO_ANSWER, stamp
from backstory.model.events import KNOWLEDGE
from backstory.services import asking, background, scoping, sessions
from backstory.services.asking import Answer
from backstory.services.project import Project


@options.command("ask")
@click.argument("question", nargs=-1, required=True)
@click.option("--session", metavar="ID", help="Ask about one session.")
@options.team
def ask_command(
    question: tuple[str, ...], session: str | None, teams: tuple[str, ...], as_json: bool
) -> None:
    """Answer a question, citing who, when and which session.

    It quotes the best passages. With a language model set up (`backstory setup --help`), the
    model writes the answer from those passages alone.
    """
    scope = scoping.for_person(Path.cwd(), teams)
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
        source = f"{cited.kind} {cited.id[-8:]}" if cited.kind == KNOWLEDGE else cited.kind
        source += f" in session {sessions.short_id(scope, cited.session)}" if cited.session else ""
        facts = [cited.actor, stamp(cited.ts)[:10], source, *[cited.project] * several]
        yield f"{styled(f'[{cited.number}]', fg='yellow')} {line(', '.join(facts), dim=True)}"
        if not answer.answer:
            yield from prose(cited.text, "    ")
            yield ""
    for note in answer.notes:
        yield from prose(note, "", dim=True)
