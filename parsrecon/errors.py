"""The errors that a user can mend. Their text is one line: the cause, then the remedy."""


class ParsreconError(Exception):
    """Base of every error that is reported without a traceback."""


class InputError(ParsreconError):
    """A file cannot be used as it is."""


class SettingError(ParsreconError, ValueError):
    """A setting is out of range, or contradicts another."""


class OutputError(ParsreconError):
    """A result cannot be written where or how it was asked for."""


class NotAScanError(InputError):
    """A sound file of another kind, such as a mask or a model. Folders pass over these."""
