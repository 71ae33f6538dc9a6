"""What this user has set up: settings, checkouts and identity."""
