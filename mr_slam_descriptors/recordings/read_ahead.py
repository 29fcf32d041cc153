"""Decodes a recording on a second thread, ahead of the code that consumes it."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.numerics.stage_timer import StageTimer
from mr_slam_descriptors.protocol.faults import Faults
from mr_slam_descriptors.recordings.recording import Recording
from mr_slam_descriptors.sensors.measurements import Frame, Measurement

# A larger batch switches threads less often, and holds more decoded images in memory. The second
# limit bounds a batch where a recording has samples but no images.
_BATCH_FRAMES, _BATCH_MEASUREMENTS = 8, 10_000


def read_ahead(recording: Recording, faults: Faults, stages: StageTimer) -> Iterator[Measurement]:
    """Yield a recording's measurements, while the next batch of them is being decoded.

    Faults are handed over with their batch, so the timing of the threads changes no count.
    """
    reader_faults, reader_stages = Faults(), StageTimer()
    measurements = recording.read(reader_faults)

    def read_batch() -> tuple[list[Measurement], InputError | None]:
        """Return the next measurements, and the error that cut them short if there was one."""
        batch, frames = [], 0
        with reader_stages("images"):
            try:
                for measurement in measurements:
                    batch.append(measurement)
                    if isinstance(measurement, Frame):
                        frames += 1
                    if frames == _BATCH_FRAMES or len(batch) == _BATCH_MEASUREMENTS:
                        break
            except InputError as error:
                return batch, error
        return batch, None

    with ThreadPoolExecutor(1) as reader:
        next_batch = reader.submit(read_batch)
        while True:
            batch, failure = next_batch.result()
            for fault, count in reader_faults.counts.items():
                faults.add(fault, reader_faults.warnings[fault], count)
            reader_faults.counts = Counter()
            stages.cpu_s["images"] = reader_stages.cpu_s["images"]
            next_batch = reader.submit(read_batch)
            yield from batch
            if failure:
                raise failure
            if not batch:
                return
