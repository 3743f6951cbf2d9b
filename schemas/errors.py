"""Errors that are shown as one message, without a traceback."""


class QtagError(Exception):
    """Bad input or settings. The message names the value and the remedy."""

    exit_status = 2


class BusyError(QtagError):
    """Another job holds the lease."""

    exit_status = 75  # EX_TEMPFAIL: the caller may retry


class DamagedFileError(QtagError):
    """A file in a store is missing, truncated or altered. Code that can rebuild the file catches this."""


class NoTestQuestionsError(QtagError):
    """The test split is empty. `qtag run` skips evaluation and continues."""
