"""`python -m converter` is the `graphport` command."""

from converter.cli.main import main

main()
