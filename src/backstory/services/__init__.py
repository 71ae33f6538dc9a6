"""One module for each of a user's jobs. Services never print or prompt."""
