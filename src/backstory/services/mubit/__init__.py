"""A Mubit service or a hub, as a remote."""
