"""`search` and `ask`, and the vectors that they use."""
