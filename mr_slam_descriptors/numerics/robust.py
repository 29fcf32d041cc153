"""The Cauchy kernel, which limits the pull of outliers in least squares."""

from typing import TypeVar

import numpy as np
from numba.extending import register_jitable

Squares = TypeVar("Squares", float, np.ndarray)


@register_jitable
def cauchy_weight(squared: Squares) -> Squares:
    """Return the weight of a squared residual, which is in units of the kernel's width."""
    return 1 / (1 + squared)


@register_jitable
def cauchy_cost(squared: Squares) -> Squares:
    """Return the cost whose derivative by the squared residual is `cauchy_weight`."""
    return np.log(1 + squared)
