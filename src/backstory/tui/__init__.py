"""The terminal interface. Only `backstory tui` loads it."""
