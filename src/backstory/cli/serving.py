"""`serve`."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from backstory.cli import options, output
from backstory.model.redaction.sanitise import API_PORT, API_TOKEN_PREFIX
from backstory.system import wire


@options.command("serve")
@options.port(API_PORT)
def serve_command(port: int, as_json: bool) -> None:
    """Serve the dashboard and the HTTP API to this machine."""
    from backstory.system.ports import address, listen
    from backstory.web import server
    from backstory.web.site import Site

    # Git would ask for a password here, while the person waits in the browser.
    os.environ.update(wire.unattended(), GIT_TERMINAL_PROMPT="0")
    with listen(port) as listener, suppress(KeyboardInterrupt):
        token = API_TOKEN_PREFIX + secrets.token_urlsafe(32)
        app = server.application(Site(Path.cwd()), token)
        url = f"{address(listener)}/?token={token}"
        if as_json:
            output.report(url=url, token=token)
        else:
            output.say(f"{url}\nOpen that address in a browser. Ctrl-C stops.")
        server.run(app, listener)
