"""Judges write a codebook and read by it, name concepts, and highlight words from a name alone."""
