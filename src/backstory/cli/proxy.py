"""`proxy`."""

import signal
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import click

from backstory.agents.proxying import ANTHROPIC, GEMINI, OPENAI
from backstory.cli import options, output
from backstory.cli.output import line
from backstory.model.errors import BackstoryError

if TYPE_CHECKING:
    from backstory.proxy.relay import Passed

PORT = 12435
UPSTREAMS = {"anthropic": ANTHROPIC, "openai": OPENAI, "gemini": GEMINI}


@options.command("proxy")
@options.port(PORT)
@click.option(
    "--upstream",
    "given",
    metavar="NAME=URL",
    multiple=True,
    help="Forward /NAME to this base URL. anthropic, openai and gemini have their makers'.",
)
def proxy_command(port: int, given: tuple[str, ...], as_json: bool) -> None:
    """Pass model calls through, and record what they use.

    A call counts towards the project in its `x-project` header, or else this repository.
    """
    from backstory.proxy import server
    from backstory.services import scoping
    from backstory.services.usage import proxying
    from backstory.system import ports

    here = scoping.project_here(Path.cwd())
    pairs = (text.partition("=") for text in given)
    addresses = UPSTREAMS | {name.strip().lower(): url for name, _, url in pairs}
    warn_once = cache(output.warn)

    def record(call: "Passed") -> None:
        try:
            proxying.record(here, call.project, call.user_agent, call.measured)
        except (BackstoryError, OSError) as error:
            warn_once(line(f"A call was passed on but not recorded: {error}"))

    endings = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    signal.pthread_sigmask(signal.SIG_BLOCK, endings)
    with ports.listen(port) as listener, server.running(listener, addresses, record):
        url = ports.address(listener)
        if as_json:
            output.report(url=url, upstreams=addresses, project=here and here.id)
        else:
            fields = [(f"{url}/{name}", address, "") for name, address in addresses.items()]
            output.say("\n".join(["Use these as base URLs:", *output.field_lines(fields)]))
            whose = f"count towards {here.id}" if here else "are not recorded"
            output.say(line(f"Calls with no x-project header {whose}. Ctrl-C stops."))
        signal.sigwait(endings)
