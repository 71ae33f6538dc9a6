"""Bringing agents' transcripts into the store."""
