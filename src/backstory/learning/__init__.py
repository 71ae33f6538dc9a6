"""What can be learned from sessions: observations, digests and insights. No I/O."""
