"""Linking, pulling and pushing, by hand or from hooks. `links` says what any remote does."""
