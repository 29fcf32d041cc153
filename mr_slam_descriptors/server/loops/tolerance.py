"""How much two descriptors of one landmark may differ, and how much evidence that calls for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tolerance:
    """The largest Hamming distances of matches, and the thresholds that go with them."""

    rough_bits: int  # for a match that has to find the pose
    guided_bits: int  # for a match that a known pose predicts
    least_support: float  # as a share of the chances; see evidence.py
    ransac_samples: int
    alike_views: bool  # a landmark must be about as far above the horizon as it was seen before


# Descriptors of one point differ in about 10 of their 64 bits, and those of two points in about 30.
STRICT = Tolerance(17, 22, least_support=0.2, ransac_samples=150, alike_views=False)
# A place model proposes few candidates, and they are often lit differently. More of these matches
# arise by chance, so more are needed.
LOOSE = Tolerance(20, 27, least_support=0.28, ransac_samples=500, alike_views=True)
