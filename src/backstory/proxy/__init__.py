"""A pass-through for model APIs that records what each call used."""
