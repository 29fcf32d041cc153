"""Makes the views of an image that the network sees: fixed crops, and random ones for training."""

import numpy as np
from PIL import Image

INPUT_SIZE = (168, 168)  # width, height: 12 by 12 of DINOv2's patches

# Crops are slight, because the size of things is what tells a place from one a few steps on.
_SHARE = 0.95  # of the width and of the height, that a fixed crop keeps
_MIN_SHARE = 0.9  # the least that a random crop keeps
_CENTRE_AND_CORNERS = ((0.5, 0.5), (0.0, 0.0), (1.0, 0.0), (0.0, 1.0), (1.0, 1.0))


def fixed_views(image: np.ndarray, crops: str) -> list[np.ndarray]:
    """Return the views of an image that `crops` names.

    "whole" is the image itself, and "centre" one crop. "five" adds the four corners to the centre,
    and "ten" adds the mirror images of those five.
    """
    if crops == "whole":
        return [_crop(image, 1.0, 0.0, 0.0)]
    spots = _CENTRE_AND_CORNERS[:1] if crops == "centre" else _CENTRE_AND_CORNERS
    views = [_crop(image, _SHARE, *spot) for spot in spots]
    if crops == "ten":
        views += [view[:, ::-1] for view in views]
    return views


def random_view(image: np.ndarray, augmentation: str, rng: np.random.Generator) -> np.ndarray:
    """Return a training view: cropped and mirrored, recoloured, both or neither, at random."""
    if augmentation in ("all", "framing"):
        view = _crop(image, rng.uniform(_MIN_SHARE, 1.0), *rng.random(2))
        if rng.choice((False, True)):
            view = view[:, ::-1]
    else:
        (view,) = fixed_views(image, "whole")
    return _distort_colour(view, rng) if augmentation in ("all", "colour") else view


def _crop(image: np.ndarray, share: float, across: float, down: float) -> np.ndarray:
    """Cut out a share of each side, and resize it to the network's input.

    `across` and `down` place the crop, from 0 at one edge to 1 at the other.
    """
    height, width = image.shape[:2]
    left, top = across * (1 - share) * width, down * (1 - share) * height
    box = (left, top, min(left + share * width, width), min(top + share * height, height))
    return np.asarray(Image.fromarray(image).resize(INPUT_SIZE, Image.Resampling.BICUBIC, box))


def _distort_colour(view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give a view a random saturation, white balance, exposure and response curve."""
    grey = view.mean(axis=2, keepdims=True)
    saturated = grey + rng.uniform(0.5, 1.5) * (view - grey)
    exposed = saturated / 255 * rng.uniform(0.8, 1.2, 3) * rng.uniform(0.6, 1.4)
    return (255 * exposed.clip(0, 1) ** np.exp(rng.uniform(-0.4, 0.4))).round().astype(np.uint8)
