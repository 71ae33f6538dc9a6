"""`private`, `forget` and `scrub`."""
