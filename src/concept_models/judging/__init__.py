"""Judges name concepts and highlight words from a name alone."""
