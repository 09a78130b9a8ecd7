"""Errors whose message is meant for the user, who never needs the traceback.

They stand outside `model`, so that a quick command can catch them without loading numpy.
"""


class CtxvizError(Exception):
    """Bad input of any kind."""


class LogError(CtxvizError):
    """A log that cannot be read."""


class PolicyError(CtxvizError, ValueError):
    """A policy that is not valid."""
