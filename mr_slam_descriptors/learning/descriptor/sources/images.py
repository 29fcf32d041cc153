"""Image operations that several kinds of training data need."""

import cv2
import numpy as np

from mr_slam_descriptors.robot.descriptors.patches import SIDE


def split_grid(sheet: np.ndarray, side: int) -> np.ndarray:
    """Cut a sheet into its squares (N, side, side), row by row."""
    grid = sheet.reshape(-1, side, sheet.shape[1] // side, side)
    return grid.swapaxes(1, 2).reshape(-1, side, side)


def reduced(squares: np.ndarray) -> np.ndarray:
    """Average squares of any size down to float32 patches (N, 32, 32)."""
    size, squares = (SIDE, SIDE), squares.astype(np.float32)
    return np.array([cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in squares])


def find_corners(image: np.ndarray, max_count: int, apart_px: float) -> np.ndarray:
    """Find Shi-Tomasi corners (N, 2), including faint ones, which a robot in a bare room uses."""
    found = cv2.goodFeaturesToTrack(image, max_count, qualityLevel=0.002, minDistance=apart_px)
    return np.empty((0, 2)) if found is None else found[:, 0].astype(float)


def unit_sift(image: np.ndarray, centres: np.ndarray, side_px: float) -> np.ndarray:
    """Compute upright SIFT descriptors (N, 128) of unit length, to match unlabelled data."""
    window = side_px / 6  # SIFT looks at six times the size of its keypoint
    keypoints = [cv2.KeyPoint(x, y, window, 0) for x, y in centres]
    _, values = cv2.SIFT.create().compute(image, keypoints)
    values = np.zeros((0, 128), np.float32) if values is None else values
    return values / np.linalg.norm(values, axis=1, keepdims=True).clip(1)
