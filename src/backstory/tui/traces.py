"""Turns in a few lines each: the prompt, then a thought, then the files."""

from collections.abc import Iterable, Sequence
from functools import partial

from rich.text import Text

from backstory.model import events as ev
from backstory.model.display import counted, session_counts, session_facts, stamp
from backstory.model.sessions import Session, one_line
from backstory.model.turns import FileChange, Turn, by_file
from backstory.tui.texts import GAP, Block, changed, line, prose, spread, tail, wrapped

_FILES = 6


def gist(turn: Turn, length: int = 240) -> str:
    return one_line(turn.opening.text, length) if turn.opening else "(no prompt was recorded)"


def file_line(change: FileChange, width: int, margin: str = "") -> list[Text]:
    counts = line(*changed(change.added, change.removed))
    folder, slash, name = tail(change.path, width - counts.cell_len - len(margin) - 1).rpartition(
        "/"
    )
    return [spread(line((margin + folder + slash, "muted"), name), counts, width)]


def overview(session: Session, turns: Sequence[Turn]) -> list[Block]:
    facts = [" · ".join(session_facts(session)), " · ".join(session_counts(session)), session.id]
    heading = [*prose(session.title, "bold"), *prose("\n".join(facts), "muted")]
    own = [turn for turn in turns if not turn.depth]
    left = session.prompts - sum(turn.prompt is not None for turn in own)
    more = prose(f"Open it for {counted(left, 'more prompt')}.", "muted") if left > 0 else []
    return [*heading, GAP, *trace(own), *more]


def trace(turns: Iterable[Turn]) -> list[Block]:
    return [Block(partial(_drawn, turn)) for turn in turns]


def _drawn(turn: Turn, width: int) -> list[Text]:
    lines = wrapped(gist(turn), width, "bold", ("▌ ", "heading"))
    thoughts, calls = turn.caused(ev.REASONING), turn.caused(ev.CALL)
    counts = [(len(thoughts), "thought"), (len(calls), "tool step")]
    facts = [stamp(turn.started), *(counted(*count) for count in counts if count[0])]
    lines.append(line(("  " + " · ".join(facts), "faint")))
    if said := [step for step in thoughts or turn.caused(ev.ANSWER) if step.text]:
        lines += wrapped(one_line(said[0].text, 2 * width - 20), width, "thought", "  ")
    files = by_file(turn.caused(ev.EDIT))
    for change in files[:_FILES]:
        lines += file_line(change, min(width, 90), "  ✎ ")
    if len(files) > _FILES:
        lines.append(line((f"    and {counted(len(files) - _FILES, 'more file')}", "muted")))
    return [*lines, Text()]
