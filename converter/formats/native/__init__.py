"""The .gport file."""
