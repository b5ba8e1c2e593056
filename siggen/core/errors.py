"""The errors that a user can mend. Each message gives the value, the limit, the unit and the remedy."""


class SiggenError(Exception):
    """The base of every error that the user can mend."""

    exit_status = 1


class InputError(SiggenError, ValueError):
    """An argument or a file was refused, and nothing was played."""

    exit_status = 2


class LimitError(InputError):
    """A signal would take the plant beyond its limits, and was not played."""


class ModelError(InputError):
    """A model is malformed, or cannot be integrated over its prior."""


class DesignError(SiggenError):
    """A designer or a sampler found no result that can be trusted."""


class BenchError(SiggenError):
    """An instrument, its link or the plant failed on the way."""


class StorageError(SiggenError):
    """A stored file is damaged, or could not be written."""


class FitError(SiggenError):
    """An estimator found no result that can be trusted."""
