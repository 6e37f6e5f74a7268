"""Faults that a user can mend. The command line prints these without a traceback."""


class UserError(Exception):
    """The message names the cause and, where there is one, the fix."""


class StudyError(UserError):
    """The study file is not valid."""


class DataError(UserError):
    """A data file cannot be read, or its content cannot be benchmarked."""


class ModelError(UserError):
    """A model does not keep to its interface."""


class LeakError(ModelError):
    """A model's predictions depend on later data or on the answer."""
