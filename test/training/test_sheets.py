import cv2
import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the extra `train`")

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.training.sheets import sheet_pairs


def test_runs_continue_across_rows_and_end_with_their_point(tmp_path, texture):
    a, b, c = (texture(32) for _ in range(3))
    cv2.imwrite(str(tmp_path / "sheet.png"), np.block([[a, a, b], [b, b, c]]))
    pairs = sheet_pairs(tmp_path / "sheet.png")
    assert len(pairs) == 1 + 3
    np.testing.assert_array_equal(pairs[:, 0], pairs[:, 1])


def test_a_sheet_that_is_no_grid_is_refused(tmp_path, texture):
    cv2.imwrite(str(tmp_path / "sheet.png"), texture(40))
    with pytest.raises(InputError, match="40x40 pixels is not a grid"):
        sheet_pairs(tmp_path / "sheet.png")
