"""Odometry on the real clips, and on replicas: EuRoC's IMU and paths with rendered images."""

import numpy as np
import pytest

from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.recordings.truth import read_truths
from mr_slam_descriptors.settings import Settings

from programs import CLIPS, mr_slam, odometry_errors_m
from runs import Run


def starts(folder, seconds):
    """The wait for the first pose, and the error, of a run from each of the times."""
    recording, truth = open_recording(folder, Settings()), read_truths({"": folder})[""]
    measurements = list(recording.read())
    for start_s in seconds:
        rig = recording.calibration.rig
        run = Run(
            rig, measurements, truth, lambda age_s, item, s=start_s: [item] if age_s >= s else []
        )
        assert len(run.server.mapper.session_ids) == 1
        yield run.ages_s[0] - start_s, run.error_m


def test_it_starts_late_in_the_fastest_clip(clips):
    ((wait_s, error_m),) = starts(clips / "MH_03", [17])
    assert wait_s <= 2
    assert error_m <= 0.5


@pytest.mark.acceptance
def test_it_starts_at_any_second_of_the_real_clips(clips):
    lengths = zip(CLIPS, (25, 18, 20), strict=True)
    runs = [run for name, count in lengths for run in starts(clips / name, range(count))]
    waits_s, errors_m = np.transpose(runs)
    print(
        f"{len(runs)} starts: {np.mean(waits_s <= 2):.0%} within 2 s, slowest {waits_s.max():.2f} s"
    )
    print(f"ATE: mean {errors_m.mean():.3f} m, worst {errors_m.max():.3f} m")
    assert np.mean(waits_s <= 2) >= 0.9
    assert errors_m.max() <= 0.5


@pytest.mark.acceptance
@pytest.mark.parametrize(
    ("flights", "seed", "mono_m", "stereo_m"),
    [(["MH_01", "MH_03", "MH_04", "V1_02"], 0, 0.095, 0.060), (["V1_03", "MH_05"], 41, 0.3, 0.3)],
)
def test_whole_replica_flights_run_in_one_session(
    replicas, tmp_path, flights, seed, mono_m, stereo_m
):
    recordings = replicas(flights, seed)
    for out, options, most_m in (("mono", ["--mono"], mono_m), ("stereo", [], stereo_m)):
        mr_slam("run", *recordings, "--out", tmp_path / out, *options)
        assert np.mean(odometry_errors_m(tmp_path / out, recordings)) <= most_m
