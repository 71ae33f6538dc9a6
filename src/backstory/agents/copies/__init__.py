"""Other tools' copies of agents' sessions: Codaph's, `coding`'s and SpecStory's."""
