"""Task and concept metrics, as `evaluate` modules that need no network."""
