"""Finding the first concepts: the context to read in, the sides that the labels take, and the topics."""
