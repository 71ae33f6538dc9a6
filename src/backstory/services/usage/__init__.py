"""Measuring and pricing model calls."""
