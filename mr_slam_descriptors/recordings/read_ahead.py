"""Decodes a recording on a second thread, while its reader works."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.numerics.stage_timer import StageTimer
from mr_slam_descriptors.protocol.faults import Faults
from mr_slam_descriptors.recordings.recording import Recording
from mr_slam_descriptors.sensors.measurements import Frame, Measurement

_FRAMES_AHEAD, _MEASUREMENTS_AHEAD = 8, 10_000


def read_ahead(recording: Recording, faults: Faults, stages: StageTimer) -> Iterator[Measurement]:
    """Faults are handed over with their stretch of the recording, so timing changes no count."""
    found, own_stages = Faults(), StageTimer()
    measurements = recording.read(found)

    def read_stretch() -> tuple[list[Measurement], InputError | None]:
        stretch, frames = [], 0
        with own_stages("images"):
            try:
                for measurement in measurements:
                    stretch.append(measurement)
                    frames += isinstance(measurement, Frame)
                    if frames == _FRAMES_AHEAD or len(stretch) == _MEASUREMENTS_AHEAD:
                        break
            except InputError as error:
                return stretch, error
        return stretch, None

    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(read_stretch)
        while True:
            stretch, failure = coming.result()
            for fault, count in found.counts.items():
                faults.add(fault, found.warnings[fault], count)
            found.counts, stages.cpu_s["images"] = Counter(), own_stages.cpu_s["images"]
            coming = reader.submit(read_stretch)
            yield from stretch
            if failure:
                raise failure
            if not stretch:
                return
