"""The distance between embeddings that the triplet losses use."""

from torch import Tensor


def unit_distances(a: Tensor, b: Tensor) -> Tensor:
    """Return the Euclidean distances (N, M) between unit vectors (N, D) and (M, D).

    The floor keeps the gradient finite where two vectors are equal.
    """
    return (2 - 2 * a @ b.T).clamp(min=1e-6).sqrt()
