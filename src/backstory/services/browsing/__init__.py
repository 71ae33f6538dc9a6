"""Listing and reading sessions."""
