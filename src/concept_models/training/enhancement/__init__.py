"""The rounds in which a judge names the concepts, and the concepts are trained to match their names."""
