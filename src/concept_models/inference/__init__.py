"""Running a model over texts, in PyTorch or ONNX, and explaining what it found."""
