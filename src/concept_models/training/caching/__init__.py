"""Computing the frozen layers once."""
