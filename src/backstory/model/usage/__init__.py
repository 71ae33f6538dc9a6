"""Model calls, their tokens and their prices."""
