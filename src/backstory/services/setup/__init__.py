"""Setting a repository up, wiring agents and git to it, and checking on it."""
