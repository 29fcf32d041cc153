import numpy as np
import pytest

from mr_slam_descriptors.robot.stamp_smoothing import FrameRhythm, SampleRhythm

RNG = np.random.default_rng(0)


def test_frames_get_their_steady_times_back_across_dropped_ones():
    true_ns = np.flatnonzero(RNG.random(600) > 0.1) * 33_333_333 + 10**18
    rhythm, stamps_ns = FrameRhythm(), true_ns + RNG.normal(0, 3e6, len(true_ns)).astype(int)
    errors_ns = stamps_ns - [rhythm.jitter_ns(each) for each in stamps_ns.tolist()] - true_ns
    assert errors_ns[100:].std() < 0.6e6


def test_a_camera_that_changes_its_rate_is_followed():
    rhythm, stamps_ns = FrameRhythm(), np.cumsum([100_000_000] * 50 + [33_000_000] * 50)
    assert not any([rhythm.jitter_ns(each) for each in stamps_ns.tolist()][60:])


@pytest.mark.parametrize("spacing_ns", [0, 50_000])
@pytest.mark.parametrize("size", [2, 4, 20])
def test_batched_samples_are_spread_out(size, spacing_ns):
    index, rhythm = np.arange(1000), SampleRhythm()
    stamps_ns = (index // size + 1) * size * 5_000_000 + index % size * spacing_ns
    delays_ns = [rhythm.restored_ns(each) for each in stamps_ns.tolist()] - index * 5_000_000
    assert np.ptp(delays_ns[100:]) < 1e6


def test_samples_with_gaps_or_a_little_jitter_keep_their_stamps():
    stamps_ns = np.flatnonzero(RNG.random(1000) > 0.2) * 5_000_000
    stamps_ns = (stamps_ns + RNG.integers(0, 10**6, len(stamps_ns))).tolist()
    assert list(map(SampleRhythm().restored_ns, stamps_ns)) == stamps_ns
