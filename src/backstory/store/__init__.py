"""The files that are the truth: history, knowledge and their backup."""
