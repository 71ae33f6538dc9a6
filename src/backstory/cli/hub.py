"""`hub`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click

from backstory.cli import options, output
from backstory.cli.output import line
from backstory.model.errors import BadUsage, NotSetUp

if TYPE_CHECKING:
    from backstory.hub.database import Db
    from backstory.hub.tokens import Token

PORT = 3000
REQUESTS_PER_MINUTE = 6000
_LIBRARIES = ("psycopg", "psycopg_pool", "prometheus_client")
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group("hub")
@options.cwd
def hub_command() -> None:
    """Run a server that a whole organisation shares through.

    It keeps everything in the PostgreSQL that BACKSTORY_HUB_DATABASE_URL names.
    """


def _check_installed() -> None:
    if not all(map(find_spec, _LIBRARIES)):
        raise NotSetUp(
            "The hub's libraries are not installed.",
            hint="Run `pip install '.[hub]'` in Backstory's folder.",
        )


@contextmanager
def _database() -> Iterator["Db"]:
    _check_installed()
    from backstory.hub import database

    with database.connected(database.address()) as db:
        yield db


@options.command("serve", catches_up=False)
@options.port(PORT)
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="The default is loopback.")
@click.option("--tls-cert", type=_FILE, help="Serve HTTPS with this certificate chain.")
@click.option("--tls-key", type=_FILE, help="The certificate's private key.")
@click.option(
    "--rate",
    type=click.IntRange(0),
    default=REQUESTS_PER_MINUTE,
    metavar="N",
    help=f"Requests a minute for each token; 0 is any. The default is {REQUESTS_PER_MINUTE}.",
)
@click.option("--no-embedding", is_flag=True, help="Leave the queue of passages to other hubs.")
def serve(
    port: int,
    host: str,
    tls_cert: Path | None,
    tls_key: Path | None,
    rate: int,
    no_embedding: bool,
    as_json: bool,
) -> None:
    """Answer clients until stopped. Any number of hubs can share a database."""
    if tls_key and not tls_cert:
        raise BadUsage("--tls-key needs --tls-cert.", hint="Give both, or neither.")
    _check_installed()
    from backstory.hub import server

    def announce(url: str) -> None:
        if as_json:
            output.report(url=url)
        else:
            output.say(f"The hub is at {line(url, bold=True)}. Ctrl-C stops.")
        if not url.startswith(("https:", "http://127.", "http://[::1]")):
            output.warn("This is plain HTTP. Put a TLS proxy in front, or give --tls-cert.")

    server.serve(server.Options(host, port, rate, not no_embedding, tls_cert, tls_key), announce)


@click.group("token")
@options.cwd
def token_command() -> None:
    """Say who may read and write which projects."""


@options.command("add", catches_up=False)
@click.argument("actor")
@click.option("--project", "projects", metavar="ID", multiple=True, help="Repeat it for several.")
@click.option("--read-only", is_flag=True, help="It cannot write or forget.")
@click.option("--metrics", is_flag=True, help="For monitoring: it reads /metrics and no project.")
def add(
    actor: str, projects: tuple[str, ...], read_only: bool, metrics: bool, as_json: bool
) -> None:
    """Make a token. Whatever is written with it is credited to ACTOR."""
    if bool(projects) == metrics:
        raise BadUsage(
            "A token is either for projects or for metrics.",
            hint="Give --project ID, as `backstory status` shows it, or else --metrics.",
        )
    with _database() as db:
        from backstory.hub import tokens

        access = tokens.METRICS if metrics else tokens.READ if read_only else tokens.WRITE
        secret, token = tokens.add(db, actor, projects, access)
    if as_json:
        output.report(token, token=secret)
    else:
        output.say(secret)
        output.say(line(f"Token {token.id}, for {token.actor}. It is not shown again."), error=True)


@options.command("list", catches_up=False)
def list_(as_json: bool) -> None:
    """List tokens, revoked ones too."""
    with _database() as db:
        from backstory.hub import tokens

        _show(tokens.listed(db), as_json)


@options.command("revoke", catches_up=False)
@click.argument("which", metavar="ID|ACTOR")
def revoke(which: str, as_json: bool) -> None:
    """End a token, or all of a person's, on every hub at once."""
    with _database() as db:
        from backstory.hub import tokens

        _show(tokens.revoke(db, which), as_json)


def _show(tokens: Sequence["Token"], as_json: bool) -> None:
    if as_json:
        output.report(tokens=tokens)
    elif not tokens:
        output.say("There are no tokens. `backstory hub token add ACTOR --project ID` makes one.")
    else:
        rows = [
            (
                *(it.id, it.actor, "revoked" if it.revoked else it.access),
                *(f"{it.created.astimezone():%Y-%m-%d}", ", ".join(it.projects)),
            )
            for it in tokens
        ]
        output.page(output.table(["Id", "Actor", "Access", "Made", "Projects"], rows))


hub_command.add_command(serve)
hub_command.add_command(token_command)
for _command in (add, list_, revoke):
    token_command.add_command(_command)
