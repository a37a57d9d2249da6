"""Exporting a model to ONNX, and explaining whole files."""
