"""Disposable caches over a store: the catalogue and full-text search."""
