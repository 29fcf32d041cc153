"""The ASL folder layout, in which EuRoC and TUM-VI are published."""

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
from mr_slam_descriptors.recordings.clock import interleave, stretches
from mr_slam_descriptors.recordings.frames import PAIRING_NS, FrameAssembler
from mr_slam_descriptors.recordings.images import decode_grey
from mr_slam_descriptors.recordings.rig_files import CAMERAS, RigFiles, asl_root
from mr_slam_descriptors.recordings.stamped import read_image_table, read_imu_table
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample, Measurement


class AslFolder:
    def __init__(self, folder: Path, files: RigFiles, with_imu: bool) -> None:
        self._root = root = asl_root(folder)
        count = len(files.views) if (root / "cam1").is_dir() else 1
        self.calibration = build_calibration(
            files.on_topics([*files.image_topics[:count]]), with_imu
        )
        self._tables = [root / name / "data.csv" for name in CAMERAS[:count]]
        self._files = [read_image_table(table) for table in self._tables]
        self._imu_table = root / "imu0" / "data.csv"
        self._imu = read_imu_table(self._imu_table) if with_imu else []
        self.frame_count = len(self._files[0])
        firsts, seconds = (np.sort([stamp for stamp, _ in self._files[i]]) for i in (0, -1))
        nearest = seconds[seconds.searchsorted(firsts - PAIRING_NS).clip(max=len(seconds) - 1)]
        if np.abs(nearest - firsts).min() > PAIRING_NS:
            raise InputError(
                f"{self._tables[1]}: shares no stamp with cam0, to within {PAIRING_NS * 1e-6:g} "
                "ms, so no images pair; make the stamps equal, or give --mono"
            )
        if self._imu and (min(self._imu)[0] > firsts[-1] or max(self._imu)[0] < firsts[0]):
            raise InputError(
                f"{self._imu_table}: its stamps do not overlap those of cam0; both must be "
                "nanoseconds on one clock"
            )
        self._sampled_bits = [
            sample_bits((self._image(camera, name)[1] for _, name in rows), len(rows))
            for camera, rows in enumerate(self._files)
        ]

    def read(self, faults: Faults) -> Iterator[Measurement]:
        if not self._imu:
            return self._frames(faults)
        samples: list[list[Measurement]] = [
            [ImuSample(stamp_ns, row[:3], row[3:]) for stamp_ns, row in stretch]
            for stretch in stretches(self._imu, self._imu_table, faults)
        ]
        return interleave(self._frames(faults), samples, attrgetter("stamp_ns"))

    def _frames(self, faults: Faults) -> Iterator[Frame]:
        assembler = FrameAssembler(self.calibration, faults, self._sampled_bits)
        first, *others = (
            stretches([(stamp_ns, camera, name) for stamp_ns, name in rows], table, faults)
            for camera, (rows, table) in enumerate(zip(self._files, self._tables, strict=True))
        )
        listed = interleave(chain(*first), others[0] if others else [], itemgetter(0))
        for stamp_ns, camera, name in listed:
            yield from assembler.add(camera, stamp_ns, *self._image(camera, name))
        yield from assembler.flush()

    def _image(self, camera: int, name: str) -> tuple[str, Callable[[], np.ndarray]]:
        """An image's path, and a function that decodes it."""
        path = self._root / CAMERAS[camera] / "data" / name
        return str(path), partial(decode_grey, path, str(path))
