"""The errors and warnings that users are meant to see."""


class ConverterError(Exception):
    """A refusal. The message gives the file or node, the cause and what to do."""


class ConverterWarning(UserWarning):
    """A file was written, but differs from its source in a stated way."""
