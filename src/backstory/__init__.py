"""A team's memory of what its coding agents did and why."""
