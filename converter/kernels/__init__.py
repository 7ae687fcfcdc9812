"""Plain NumPy functions that know nothing of the IR."""
