"""The graphport command, one subcommand a file."""
