"""The places that history is shared through."""
