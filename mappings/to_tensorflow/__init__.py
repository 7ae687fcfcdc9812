"""Rules that write primitives as TensorFlow nodes."""
