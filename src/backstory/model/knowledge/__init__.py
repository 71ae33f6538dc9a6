"""The knowledge graph: its records, its file and the changes to it."""
