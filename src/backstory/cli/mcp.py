"""`mcp`."""

import click

from backstory.cli import options, output


@click.group("mcp", invoke_without_command=True)
@options.cwd
@click.pass_context
def mcp_command(context: click.Context) -> None:
    """Let an agent search this memory, as an MCP server.

    With no subcommand it serves on standard input and output. An agent starts it, once you have
    run `backstory mcp setup AGENT`.
    """
    if context.invoked_subcommand:
        return
    if output.can_ask():
        output.say("Waiting for an MCP client; Ctrl-D stops. See `backstory mcp --help`.", True)
    from backstory.mcp.server import serve

    serve()


@options.command("setup")
@click.argument("agent")
def setup(agent: str, as_json: bool) -> None:
    """Register the server with an agent, for all your repositories."""
    from backstory.services.setup import registering

    done = registering.register(agent)
    if as_json:
        output.report(done)
    else:
        output.say(f"Registered with {done.label}. Its next session has Backstory's tools.")


mcp_command.add_command(setup)
