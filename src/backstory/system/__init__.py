"""The operating system: git, files and locks."""
