"""Mubit's protocol, and what Codaph and Backstory send through it."""
