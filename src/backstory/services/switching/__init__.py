"""Bringing along what Codaph, `coding` and SpecStory kept."""
