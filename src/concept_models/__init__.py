"""Text classifiers that discover their own concepts and predict from them alone."""
