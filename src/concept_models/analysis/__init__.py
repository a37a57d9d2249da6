"""Counting the topics of many texts, and accounting for a change between two sets of them."""
