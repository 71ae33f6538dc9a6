"""Grouping repositories, and cloning those that are not checked out."""
