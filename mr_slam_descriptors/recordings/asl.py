"""Reads the ASL folder layout, in which EuRoC and TUM-VI are published."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from operator import attrgetter, itemgetter
from pathlib import Path

import numpy as np

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.faults import Faults
from mr_slam_descriptors.recordings.bit_depth import sample_bits
from mr_slam_descriptors.recordings.calibration import build_calibration
from mr_slam_descriptors.recordings.clock import interleave, split_at_clock_steps
from mr_slam_descriptors.recordings.frames import FrameAssembler, pairing_tolerance_ns
from mr_slam_descriptors.recordings.images import decode_grey
from mr_slam_descriptors.recordings.rig_files import CAMERAS, RigFiles, asl_root
from mr_slam_descriptors.recordings.stamped import read_image_table, read_imu_table
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample, Measurement


class AslFolder:
    """Reads the images and the IMU samples of an ASL folder."""

    def __init__(self, folder: Path, files: RigFiles, with_imu: bool) -> None:
        self._root = root = asl_root(folder)
        count = len(files.cameras) if (root / "cam1").is_dir() else 1
        files = files.with_image_topics(files.image_topics[:count])
        self.calibration = build_calibration(files, with_imu)
        self._image_tables = [root / name / "data.csv" for name in CAMERAS[:count]]
        self._image_rows = [read_image_table(table) for table in self._image_tables]
        self._imu_table = root / "imu0" / "data.csv"
        self._imu_rows = read_imu_table(self._imu_table) if with_imu else []
        self.frame_count = len(self._image_rows[0])
        if count == 2:
            self._check_cameras_pair()
        if self._imu_rows:
            self._check_imu_overlaps()
        self._sampled_bits = [self._sample_bits(camera) for camera in range(count)]

    def read(self, faults: Faults) -> Iterator[Measurement]:
        """Yield the frames and the IMU samples, in the order in which they were recorded."""
        if not self._imu_rows:
            return self._frames(faults)
        samples: list[list[Measurement]] = [
            [ImuSample(stamp_ns, row[:3], row[3:]) for stamp_ns, row in segment]
            for segment in split_at_clock_steps(self._imu_rows, self._imu_table, faults)
        ]
        return interleave(self._frames(faults), samples, attrgetter("stamp_ns"))

    def _frames(self, faults: Faults) -> Iterator[Frame]:
        assembler = FrameAssembler(self.calibration, faults, self._sampled_bits)
        cam0 = self._image_segments(0, faults)
        cam1 = self._image_segments(1, faults) if len(self._image_rows) == 2 else []
        for stamp_ns, camera, name in interleave(chain(*cam0), cam1, itemgetter(0)):
            path = self._image_path(camera, name)
            yield from assembler.add(camera, stamp_ns, str(path), _decoder(path))
        yield from assembler.flush()

    def _image_segments(self, camera: int, faults: Faults) -> list[list[tuple[int, int, str]]]:
        """Return one camera's rows, as (stamp, camera, file name), split at the clock's steps."""
        rows = [(stamp_ns, camera, name) for stamp_ns, name in self._image_rows[camera]]
        return split_at_clock_steps(rows, self._image_tables[camera], faults)

    def _image_path(self, camera: int, name: str) -> Path:
        return self._root / CAMERAS[camera] / "data" / name

    def _sorted_stamps_ns(self, camera: int) -> np.ndarray:
        return np.sort([stamp_ns for stamp_ns, _ in self._image_rows[camera]])

    def _check_cameras_pair(self) -> None:
        """Refuse a stereo recording in which no image of cam0 has a partner in cam1."""
        cam0_ns, cam1_ns = self._sorted_stamps_ns(0), self._sorted_stamps_ns(1)
        tolerance_ns = pairing_tolerance_ns(cam0_ns)
        candidates = cam1_ns.searchsorted(cam0_ns - tolerance_ns).clip(max=len(cam1_ns) - 1)
        if np.abs(cam1_ns[candidates] - cam0_ns).min() > tolerance_ns:
            raise InputError(
                f"{self._image_tables[1]}: shares no stamp with cam0, to within "
                f"{tolerance_ns * 1e-6:.3g} ms, so no images pair; make the stamps equal, or give "
                "--mono"
            )

    def _check_imu_overlaps(self) -> None:
        cam0_ns = self._sorted_stamps_ns(0)
        imu_ns = [stamp_ns for stamp_ns, _ in self._imu_rows]
        if min(imu_ns) > cam0_ns[-1] or max(imu_ns) < cam0_ns[0]:
            raise InputError(
                f"{self._imu_table}: its stamps do not overlap those of cam0; both must be "
                "nanoseconds on one clock"
            )

    def _sample_bits(self, camera: int) -> int | None:
        rows = self._image_rows[camera]
        return sample_bits(
            (_decoder(self._image_path(camera, name)) for _, name in rows), len(rows)
        )


def _decoder(path: Path) -> Callable[[], np.ndarray]:
    """Return a function that decodes an image file when it is called."""
    return partial(decode_grey, path, str(path))
