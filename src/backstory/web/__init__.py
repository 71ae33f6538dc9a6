"""The dashboard and its HTTP API, for one person on their own machine."""
