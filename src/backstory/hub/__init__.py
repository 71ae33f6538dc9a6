"""A server on PostgreSQL that speaks Mubit's protocol."""
