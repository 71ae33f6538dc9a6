"""What model calls cost at list prices, from the data that ships with genai-prices."""

from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

from backstory.model.events import Tokens

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# The model's maker first, then those who resell it under names of their own.
_SELLERS = (None, "github-copilot", "aws", "openrouter")


def cost(model: str, tokens: Tokens, at: datetime) -> float | None:
    """US dollars for one call, or None if the price is unknown.

    Price calls one by one: many models charge more for a call with a long prompt.
    """
    from genai_prices import Usage

    listed = _listed(model)
    if listed is None:
        return None
    usage = Usage(
        input_tokens=tokens.input + tokens.cache_read + tokens.cache_write,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        output_tokens=tokens.output,
    )
    return float(listed.get_prices(at).calc_price(usage)["total_price"])


@cache
def _listed(model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    for name in (model, model.rpartition("/")[2]):
        for seller in _SELLERS:
            try:
                return get_snapshot().find_provider_model(name, None, seller, None)[1]
            except LookupError:
                continue
    return None
