"""Damage to a saved map costs only what it touches, and is named."""

import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store

from scenes import send

PAGE = 4096


def load(path):
    """Return every keyframe's pose, by its trajectory and its stamp."""
    with Store(path) as store:
        (server := Server(store)).adjust()
        return {
            (name, stamp_ns): T_map_imu
            for each in read_maps(server)
            for name, trajectory in each.trajectories.items()
            for stamp_ns, T_map_imu in zip(trajectory.stamps_ns, trajectory.poses, strict=True)
        }


def largest_change(found, expected):
    return max((np.abs(found[key] - expected[key]).max() for key in found), default=0)


def change(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def outcome_of(data, expected, folder, caplog):
    """Load a map's bytes, check that nothing is wrong in silence, and say what became of it."""
    folder.mkdir()
    (path := folder / "map.db").write_bytes(data)
    caplog.clear()
    try:
        found = load(path)
    except InputError:
        assert path.read_bytes() == data
        return "refused"
    finally:
        shutil.rmtree(folder)
    named = "is damaged in" in caplog.text
    if found.keys() == expected.keys() and largest_change(found, expected) == 0:
        return "named, the same" if named else "harmless"
    assert named
    if found.keys() != expected.keys():
        return "named, keyframes lost"
    assert largest_change(found, expected) < 0.05
    return "named, built again"


def flip_bits(path, count, tmp_path, caplog, within=None):
    expected, sound, outcomes = load(path), path.read_bytes(), Counter()
    for bit in np.random.default_rng(0).choice(8 * (within or len(sound)), count, replace=False):
        data = bytearray(sound)
        data[bit // 8] ^= 1 << bit % 8
        outcomes[outcome_of(data, expected, tmp_path / "flipped", caplog)] += 1
    print(dict(outcomes))
    return outcomes


def test_no_flipped_bit_loads_wrong_poses_or_loses_a_keyframe(saved, tmp_path, caplog):
    outcomes = flip_bits(saved, 8, tmp_path, caplog)
    assert outcomes["refused"] == outcomes["named, keyframes lost"] == 0
    assert outcomes["harmless"] < 4  # so most of the flips did hit something


@pytest.mark.acceptance
def test_no_flipped_bit_in_a_real_map_loads_wrong_poses(clip_results, tmp_path, caplog):
    path = shutil.copyfile(clip_results / "map.db", tmp_path / "map.db")
    outcomes = flip_bits(path, 120, tmp_path, caplog)
    assert outcomes["refused"] + outcomes["named, keyframes lost"] <= 1


@pytest.mark.acceptance
def test_no_flipped_bit_in_sqlites_own_structure_loads_wrong_poses(saved, tmp_path, caplog):
    """The first four pages are the header, the list of tables and the root of each table."""
    assert flip_bits(saved, 600, tmp_path, caplog, within=4 * PAGE)["refused"] < 30


@pytest.mark.parametrize(
    ("statement", "named", "moves"),
    [
        ("UPDATE messages SET bytes = substr(bytes, 2) WHERE id = 5", "message 5;", False),
        ("DELETE FROM messages WHERE id = 32", "message 32;", False),
        ("UPDATE manifests SET checksum = 0 WHERE id = 1", "manifest 1;", False),
        ("UPDATE manifests SET checksum = 0 WHERE id = 2", "manifest 2;", True),
        ("UPDATE manifests SET checksum = 0 WHERE id = 3", "manifest 3;", False),
        ("DELETE FROM chunks WHERE id = (SELECT max(id) FROM chunks)", "in chunk", True),
    ],
)
def test_one_damaged_row_is_named_and_costs_no_keyframe(saved, caplog, statement, named, moves):
    expected = load(saved)
    change(saved, statement)
    found = load(saved)
    assert [named in line for line in caplog.messages] == [True]
    assert found.keys() == expected.keys()
    assert largest_change(found, expected) <= (0.01 if moves else 0)
    load(saved)
    assert len(caplog.messages) == (2 if "message" in named else 1)  # snapshots are written again


def test_a_damaged_message_that_no_snapshot_holds_costs_one_keyframe(saved, caplog):
    expected = load(saved)
    change(saved, "UPDATE messages SET checksum = 0 WHERE id = 3")
    change(saved, "DELETE FROM chunks")
    found = load(saved)
    assert "message 3; that keyframe is lost" in caplog.text
    assert expected.keys() - found.keys() == {sorted(expected)[2]}
    assert largest_change(found, expected) < 0.05


def test_a_wrong_id_on_the_last_message_is_named_and_the_log_goes_on(flights, tmp_path, caplog):
    with Store(path := tmp_path / "map.db") as store:
        send(Server(store), "ada", flights["ada"][:5])
    change(path, "UPDATE messages SET id = id + 64 WHERE id = 5")
    with Store(path) as store:
        send(Server(store), "bob", flights["bob"][:3])
    assert "message 5; that keyframe is lost" in caplog.text
    with Store(path) as store:
        assert [position for position, data in store.messages() if not data] == [5]
        assert store.position == 8


@pytest.mark.parametrize("page", [2, 3, 4, 6, 40])
def test_a_zeroed_page_costs_no_keyframe(saved, tmp_path, caplog, page):
    """These are the root of each table, a page of messages, and a page of a chunk."""
    expected, data = load(saved), bytearray(saved.read_bytes())
    data[(page - 1) * PAGE : page * PAGE] = bytes(PAGE)
    outcome = outcome_of(data, expected, tmp_path / "zeroed", caplog)
    assert outcome in ("named, the same", "named, built again")


@pytest.mark.parametrize("size", [-1, -PAGE, 40 * PAGE + 100, 9 * PAGE])
def test_a_file_that_is_cut_short_gives_what_is_left_and_is_kept(saved, caplog, size):
    expected, data = load(saved), saved.read_bytes()[:size]
    saved.write_bytes(data)
    found = load(saved)
    if size == 9 * PAGE:  # this cuts into the log
        assert 10 < len(found) < len(expected)
        assert f"the log up to message {len(found)}," in caplog.text
        found = {key: each for key, each in found.items() if key[0] == "ada"}  # bob's loops are cut
    else:
        assert found.keys() == expected.keys()
    assert largest_change(found, expected) < 0.05
    if size != -1:  # that damages one row, and none of SQLite's structure
        assert saved.with_name("map.damaged.1.db").read_bytes() == data
