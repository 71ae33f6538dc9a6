"""Which recorded edit wrote each line of a file. See docs/attribution.md."""
