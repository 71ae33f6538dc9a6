"""Readers for the agents' own transcripts."""
