"""`review` and `handoff`: work, summed up for a reviewer or for the next agent."""

from pathlib import Path

import click

from backstory.cli import options, output
from backstory.model.display import counted
from backstory.model.errors import BadUsage
from backstory.services.project import checkout_of, project_at


@options.command("review")
@click.argument("revisions", metavar="[BASE..HEAD]", required=False)
def review_command(revisions: str | None, as_json: bool) -> None:
    """Write a pull request's brief: the prompts behind it.

    It is Markdown, with the corrections, the checks run, the lines of unknown origin and the cost.
    By default it covers the commits that the main branch lacks. Private sessions stay out of it.
    """
    from backstory.services.origins import review_text, reviewing

    project = project_at(Path.cwd())
    found, withheld = reviewing.review(project, checkout_of(Path.cwd()).top, revisions)
    markdown = review_text.markdown(found)
    if as_json:
        output.report(found, markdown=markdown)
    else:
        output.say(markdown)
    if withheld:
        cause = "being private" if project.store.shares_sessions else "as only knowledge is shared"
        output.warn(
            f"Left out {counted(withheld, 'session')}, {cause}. Those lines show as unknown."
        )


@options.command("handoff")
@options.session
@click.option("--to", "agent", metavar="AGENT", help="Start this agent here, with the brief.")
@click.argument("arguments", nargs=-1, metavar="[-- AGENT'S FLAGS]")
def handoff_command(
    session: str, agent: str | None, arguments: tuple[str, ...], as_json: bool
) -> int:
    """Continue anyone's session in any agent.

    It prints a brief of the goal, decisions, failures, what is left and the uncommitted changes.
    A session that starts from the brief is recorded as continuing this one.
    """
    from backstory.services.capturing import refreshing
    from backstory.services.origins import handing_off

    if (agent and as_json) or (arguments and not agent):
        raise BadUsage(
            "Flags for an agent need --to, and --to cannot go with --json.",
            "See `backstory handoff --help`.",
        )
    project = project_at(Path.cwd())
    refreshing.refresh(project, session)
    found = handing_off.prepare(project, checkout_of(Path.cwd()).top, session)
    if agent:
        from backstory.services.capturing import launching

        project.close_index()
        return launching.launch(project, agent, arguments, found.brief)
    if as_json:
        output.report(found, brief=found.brief)
    else:
        output.say(found.brief)
    return 0
