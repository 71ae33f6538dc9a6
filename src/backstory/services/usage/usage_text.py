"""What every interface says about usage."""

from math import ceil, log10

from backstory.config.home import home
from backstory.model.display import counted
from backstory.services.usage.usage import Figures, Report

ESTIMATE = "Cost is an estimate at list prices, not a bill."
BY_TEAM = "A repository counts in each of its teams, and once in the total."


def dollars(amount: float) -> str:
    places = max(2, ceil(-log10(amount or 1)))  # A small cost must not look like none.
    return f"${amount:,.{places}f}"


def cost(figures: Figures) -> str:
    if figures.cost_usd is None:
        return "unknown"
    return "≥ " * bool(figures.unpriced or figures.unrecorded) + dollars(figures.cost_usd)


def gaps(report: Report) -> list[str]:
    """What the total lacks."""
    total, notes = report.total, []
    if total.unpriced:
        models = ", ".join(model or "unnamed" for model in report.unpriced_models[:5])
        notes.append(
            f"No price is known for {counted(total.unpriced, 'call')} ({models}). "
            f"Add `prices` to {home() / 'settings.json'}."
        )
    if total.unrecorded:
        notes.append(f"Sessions or calls with no recorded usage: {total.unrecorded:,}.")
    return notes
