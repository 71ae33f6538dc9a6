"""`setup`."""

from pathlib import Path
from typing import Any

import click

from backstory.cli import mubit_questions, options, output
from backstory.cli.mubit_questions import Flags
from backstory.cli.output import Field
from backstory.config import models, settings
from backstory.services import background, language
from backstory.services.setup import setting_up


@options.command("setup", catches_up=False)
@options.actor
@options.project
@click.option("--redact", metavar="PATTERN", multiple=True, help="Also remove this RE2 pattern.")
@click.option(
    "--tool-output-limit",
    type=click.IntRange(0),
    metavar="N",
    help="Keep this many characters of each tool's output; 0 keeps all.",
)
@click.option("--embedding-model", metavar="NAME", help="A Hugging Face id, a folder, or `off`.")
@click.option("--llm-url", "url", metavar="URL", help="Let `ask` send passages there, or `off`.")
@click.option("--llm-model", "model", metavar="NAME", help="The model to ask for.")
@click.option("--llm-api", "api", type=click.Choice(["openai", "anthropic"]), help="Its protocol.")
@click.option("--llm-key", is_flag=True, help="Read its key from standard input, and keep it.")
@click.option("--llm-key-variable", "key_variable", metavar="NAME", help="Or use this variable.")
@click.option(
    "--llm-daily-tokens",
    "daily_tokens",
    type=click.IntRange(0),
    metavar="N",
    help="The most that it may use in a day.",
)
@click.option(
    "--llm-learn/--no-llm-learn",
    "learn",
    default=None,
    help="Send it your finished sessions, to draw insights from.",
)
@mubit_questions.flags
def setup_command(
    actor: str | None,
    project_id: str | None,
    redact: tuple[str, ...],
    tool_output_limit: int | None,
    embedding_model: str | None,
    llm_key: bool,
    mubit_endpoint: str | None,
    mubit_api_key: str | None,
    mubit_run_scope: str | None,
    as_json: bool,
    **llm: Any,
) -> None:
    """Show or change your settings."""
    setting_up.change_settings(
        Path.cwd(), actor, project_id, redact, tool_output_limit, embedding_model
    )
    if llm_key or any(value is not None for value in llm.values()):
        language.configure(key=output.secret("Key") if llm_key else None, **llm)
    if (given := Flags(mubit_endpoint, mubit_api_key, mubit_run_scope)) != Flags():
        from backstory.services import scoping
        from backstory.services.mubit import mubit_linking

        here = scoping.project_here(Path.cwd())
        mubit_linking.set_defaults(here, mubit_endpoint, given.key(), mubit_run_scope)
    if embedding_model:
        background.wake()
    chosen = settings.load()
    if as_json:
        output.report(chosen)
        return
    limit, model = chosen.tool_output_limit, chosen.llm
    fields: list[Field] = [
        ("Actor", chosen.actor or "detected in each repository", ""),
        ("Tool output", f"up to {limit:,} characters" if limit else "kept whole", ""),
        ("Embedding", models.chosen() or models.OFF, ""),
        ("Language model", f"{model.model} at {model.url}" if model else "none", ""),
    ]
    if model:
        fields.append(("Tokens today", f"{language.spent_today():,} of {model.daily_tokens:,}", ""))
    if chosen.mubit_endpoint:
        fields.append(("Mubit", chosen.mubit_endpoint, "`backstory init --mubit` links it"))
    if chosen.mubit_endpoint or mubit_run_scope:
        fields.append(("Mubit run scope", chosen.mubit_run_scope, ""))
    fields += [("Redact", pattern, "in what is captured from now on") for pattern in chosen.redact]
    fields += [("Project", p.project or "detected", root) for root, p in chosen.projects.items()]
    output.say("\n".join(output.field_lines(fields)))
