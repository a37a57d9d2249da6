"""From texts to a head that is ready to train: the codebook and its prototypes (`method.py`), and the sides."""
