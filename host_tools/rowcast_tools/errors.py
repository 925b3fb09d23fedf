"""The exception for every failure that a user can put right."""


class RowcastError(Exception):
    """Its message names the cause and the remedy. The CLI prints it without a traceback."""
