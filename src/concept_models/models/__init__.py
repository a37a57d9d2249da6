"""Configurations and models.

These files are copied beside every saved model, so that it loads where this package is not installed. They import
only torch, transformers and one another, as `from .module import name`.
"""
