"""Showing explanations: in the terminal, in a notebook and as a report."""
