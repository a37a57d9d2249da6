"""Explanations, exemplars, the pipeline and editing."""
