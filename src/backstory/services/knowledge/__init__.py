"""Drawing lessons from sessions, and curating them."""
