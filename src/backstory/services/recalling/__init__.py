"""What an agent is told unasked."""
