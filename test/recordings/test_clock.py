"""Clocks that step back, rows that are out of order, and stamps in the wrong unit."""

import re

import numpy as np
import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.recordings.truth import read_truths
from mr_slam_descriptors.sensors.measurements import Frame, ImuSample
from mr_slam_descriptors.settings import Settings

from bags import BagWriter

START_NS, MS = 1_403_636_624_000_000_000, 1_000_000
ONSET_MS = 3000


def stamps_ns(period_ms, step_ms=0):
    """Six seconds of one sensor, whose clock is set back halfway."""
    times_ms = np.arange(0, 6000, period_ms)
    return (START_NS + MS * (times_ms - step_ms * (times_ms >= ONSET_MS))).tolist()


def write_tables(folder, step_ms=0, reorder=list):
    """The first value of each sample and pose is its true time."""
    tables = {
        "imu0": [f"{t},{5 * i},0,0,0,0,9.8" for i, t in enumerate(stamps_ns(5, step_ms))],
        "state_groundtruth_estimate0": [
            f"{t},{10 * i},0,0,1,0,0,0" for i, t in enumerate(stamps_ns(10, step_ms))
        ],
    }
    for camera in ("cam0", "cam1"):
        names = sorted(each.name for each in folder.glob(f"mav0/{camera}/data/*"))
        tables[camera] = [f"{t},{names[i % 7]}" for i, t in enumerate(stamps_ns(100, step_ms))]
    for name, rows in tables.items():
        (folder / "mav0" / name / "data.csv").write_text("\n".join([*reorder(rows), ""]))
    poses = [f"{t}e-9 {20 * i} 0 0 0 0 0 1" for i, t in enumerate(stamps_ns(20, step_ms))]
    (folder / "own.tum").write_text("\n".join([*reorder(poses), ""]))


def played(path, **settings):
    return [
        (item.stamp_ns, len(item.images)) if isinstance(item, Frame) else item
        for item in open_recording(path, Settings(**settings)).read()
    ]


def assert_in_recorded_order(items, step_ms, sample_period_ms, cameras):
    frames, true_ms, latest_ms = [], [], None
    for item in items:
        if len(item) == 2:
            assert latest_ms == 100 * len(frames), "a frame follows the samples of its own time"
            frames.append(item)
        else:
            true_ms.append(latest_ms := item[1][0])
    assert frames == [(stamp_ns, cameras) for stamp_ns in stamps_ns(100, step_ms)]
    assert true_ms == list(range(0, 6000, sample_period_ms))


@pytest.mark.parametrize("step_ms", [500, 2000, 2033, 3000, 4500, 3_600_000])
@pytest.mark.parametrize("odometry", [False, True])
def test_a_folder_whose_clock_steps_back_plays_in_recorded_order(brief, step_ms, odometry):
    write_tables(brief, step_ms)
    items = played(brief, odometry=str(brief / "own.tum") if odometry else "")
    assert_in_recorded_order(items, step_ms, 20 if odometry else 5, cameras=2)


def swap_neighbours(rows):
    for i in range(3, len(rows) - 1, 17):
        rows[i : i + 2] = rows[i + 1], rows[i]
    return rows


DISORDERS = {
    "shuffled": lambda rows: np.random.default_rng(0).permutation(rows),
    "neighbours swapped": swap_neighbours,
    "halves swapped": lambda rows: rows[len(rows) // 2 :] + rows[: len(rows) // 2],
    "a late block": lambda rows: rows[:10] + rows[20:50] + rows[10:20] + rows[50:],
    "a late row": lambda rows: rows[:5] + rows[6:] + rows[5:6],
}


@pytest.mark.parametrize("reorder", DISORDERS.values(), ids=DISORDERS)
def test_rows_out_of_order_play_as_a_clean_table_does(brief, reorder):
    def everything():
        truth = read_truths({"": brief})[""].poses.tolist()
        return played(brief), played(brief, odometry=str(brief / "own.tum")), truth

    write_tables(brief)
    clean = everything()
    write_tables(brief, reorder=reorder)
    assert everything() == clean


def test_rows_that_were_written_twice_are_no_step_of_the_clock(brief):
    write_tables(brief, reorder=lambda rows: rows[:40] + rows[20:])
    stamps = [item[0] for item in played(brief) if isinstance(item, ImuSample)]
    assert stamps == sorted(stamps_ns(5) + stamps_ns(5)[20:40])


def test_disorder_beside_a_step_is_sorted_within_its_stretch(brief):
    write_tables(brief, 2033, swap_neighbours)
    assert_in_recorded_order(played(brief), 2033, 5, cameras=2)


def test_stamps_that_occur_twice_have_no_truth(brief):
    write_tables(brief, 2000)
    true_ms = read_truths({"": brief})[""].poses[:, 0, 3]
    assert true_ms.tolist() == [*range(0, 1000, 10), *range(5000, 6000, 10)]


def write_timed_bag(path, kind, step_ms=0, by_topic=False, unit_ns=1):
    writer, image = BagWriter(path, kind), np.zeros((320, 480), np.uint8)
    events = [(5 * i, 0, t) for i, t in enumerate(stamps_ns(5, step_ms))]
    events += [(100 * i, 1, t) for i, t in enumerate(stamps_ns(100, step_ms))]
    with writer.bag:
        for true_ms, is_image, stamp_ns in events if by_topic else sorted(events):
            if is_image:
                values = (*image.shape, "mono8", 0, 480, image.ravel())
                kind = "sensor_msgs/msg/Image"
                writer.write("/cam0/image_raw", kind, stamp_ns // unit_ns, *values, delay_ns=1)
            else:
                writer.imu("/imu0", ImuSample(stamp_ns // unit_ns, (true_ms, 0, 0), (0, 0, 9.8)))
    return path


@pytest.mark.parametrize(("name", "kind"), [("a.bag", "ros1"), ("a", "sqlite3"), ("a", "mcap")])
@pytest.mark.parametrize(("step_ms", "by_topic"), [(2000, False), (0, True)])
def test_a_bag_plays_in_the_order_of_events(brief, tmp_path, name, kind, step_ms, by_topic):
    bag = write_timed_bag(tmp_path / name, kind, step_ms, by_topic)
    assert_in_recorded_order(played(bag, calibration=str(brief)), step_ms, 5, cameras=1)


def test_a_bag_whose_clock_steps_back_keeps_in_step_with_a_tum_file(brief, tmp_path):
    write_tables(brief, 2000)
    bag = write_timed_bag(tmp_path / "a.bag", "ros1", 2000)
    items = played(bag, calibration=str(brief), odometry=str(brief / "own.tum"))
    assert_in_recorded_order(items, 2000, 20, cameras=1)


UNITS = {
    "in microseconds": lambda digits: digits[:-3],
    "in milliseconds": lambda digits: digits[:-6],
    "not seconds": lambda digits: f"{digits[:-9]}.{digits[-9:]}",
    "whole seconds": lambda digits: digits[:-9],
    "a spreadsheet has rounded": lambda digits: f"{float(digits):.5E}",
}


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("sensors", ["*", "imu0", "state*"])
def test_a_table_in_another_unit_is_refused_by_that_unit(brief, unit, sensors):
    write_tables(brief)
    for table in brief.glob(f"mav0/{sensors}/data.csv"):
        table.write_text(re.sub(r"(?m)^\d+", lambda n: UNITS[unit](n[0]), table.read_text()))
    with pytest.raises(InputError, match=rf"data\.csv.*{unit}"):
        read_truths({"": brief}) if sensors == "state*" else played(brief)


@pytest.mark.parametrize("first", [0, START_NS // MS])
def test_a_tum_file_in_milliseconds_is_refused_by_its_unit(brief, first):
    (tum := brief / "own.tum").write_text(
        "".join(f"{first + 20 * i} 0 0 0 0 0 0 1\n" for i in range(50))
    )
    with pytest.raises(InputError, match=r"own\.tum: .*milliseconds"):
        played(brief, odometry=str(tum))
    with pytest.raises(InputError, match=r"own\.tum: .*milliseconds"):
        read_truths({"": tum})


def test_a_bag_stamped_in_microseconds_is_refused_by_that_unit(brief, tmp_path):
    bag = write_timed_bag(tmp_path / "a.bag", "ros1", unit_ns=1000)
    with pytest.raises(InputError, match=r"/cam0/image_raw: .* in microseconds"):
        played(bag, calibration=str(brief))
