"""Rules that write primitives as ONNX nodes."""
