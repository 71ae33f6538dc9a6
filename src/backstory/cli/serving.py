"""`serve`."""

import secrets
from contextlib import suppress
from pathlib import Path

import click

from backstory.cli import options, output

PORT = 12436


@options.command("serve")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=PORT,
    metavar="N",
    help=f"The default is {PORT}; 0 takes any that is free.",
)
def serve_command(port: int, as_json: bool) -> None:
    """Open the dashboard and the HTTP API, for this machine only."""
    from backstory.proxy.server import address, listen
    from backstory.web import server
    from backstory.web.site import Site

    with listen(port) as listener, suppress(KeyboardInterrupt):
        token = secrets.token_urlsafe(32)
        app = server.application(Site(Path.cwd()), token)
        url = f"{address(listener)}/?token={token}"
        if as_json:
            output.report(url=url, token=token)
        else:
            output.say(f"{url}\nOpen that address in a browser. Ctrl-C stops.")
        server.run(app, listener)
