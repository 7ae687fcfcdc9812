"""The mappers, one family a file. Installed as converter.mappings."""
