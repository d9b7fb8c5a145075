"""The library's own exceptions and warnings."""

import sys
import warnings
from types import FrameType


class InfeasibleError(ValueError):
    """The limits of a problem cannot all hold.

    Attributes
    ----------
    witness : object
        What shows it, such as the names of the limits that conflict.

    Examples
    --------
    >>> from nbopt import InfeasibleError
    >>> from nbopt.cvar import min_cvar_portfolio
    >>> try:
    ...     min_cvar_portfolio([[0.01, 0.02], [0.0, -0.01]], bounds=(0, 0.4))
    ... except InfeasibleError as error:
    ...     print(error.witness)
    ('budget', 'bounds')
    """

    __module__ = "nbopt"

    def __init__(self, message: str, witness: object = None) -> None:
        super().__init__(message)
        self.witness = witness


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the user's line, however deep in nbopt it arises."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "nbopt":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_unconverged(message: str) -> None:
    """Issue scikit-learn's ``ConvergenceWarning``. The message should say what to try."""
    from sklearn.exceptions import ConvergenceWarning  # slow to import, and rarely needed

    warn(message, ConvergenceWarning)
