"""`blame`, `why`, `review` and `handoff`: the prompts behind code."""
