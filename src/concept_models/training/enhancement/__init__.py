"""What `enhance` does: `rereading.py` for a codebook, and the rest for the paper's slots."""
