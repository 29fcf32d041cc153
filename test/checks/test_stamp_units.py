from types import SimpleNamespace

import pytest

from mr_slam_descriptors.checks.inspection import inspect
from mr_slam_descriptors.checks.trial_run import TrialRun
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.sensors.measurements import Frame


@pytest.mark.parametrize(
    ("unit", "divisor"), [("seconds", 1e9), ("milliseconds", 10**6), ("microseconds", 10**3)]
)
def test_stamps_in_another_unit_are_named_and_nothing_else_is(brief, unit, divisor):
    clean = open_recording(brief)

    def read(faults):
        for item in clean.read(faults):
            stamp = type(divisor)(item.stamp_ns / divisor)
            is_frame = isinstance(item, Frame)
            yield Frame(stamp, item.images) if is_frame else item._replace(stamp_ns=stamp)

    found = inspect(
        SimpleNamespace(calibration=clean.calibration, read=read),
        TrialRun(clean.calibration.rig),
        lambda _: None,
    )
    assert [each.fact for each in found] == [
        f"The {name} seem to be stamped in {unit}" for name in ("images", "IMU's samples")
    ]
