"""The one way to write a file or a folder whole, and the one fingerprint."""
