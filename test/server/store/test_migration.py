"""Maps of format 1. The first release wrote the file, and it is never written again."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from mr_slam_descriptors.results.maps import read_maps
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store

from programs import FORMAT_1_MAP
from scenes import flight_keyframes, landmarks

# The system kills this program as soon as it writes beyond a given size in any file.
OPEN_UNTIL_KILLED = """
import resource, signal, sys
from mr_slam_descriptors.server.store.store import Store
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
Store(sys.argv[1])
"""


@pytest.fixture
def old(tmp_path):
    return shutil.copyfile(FORMAT_1_MAP, tmp_path / "map.db")


def query(path, statement, *values):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, values).fetchall()


def test_a_map_of_format_1_opens_whole(old, caplog):
    log = query(old, "SELECT id, bytes FROM messages")
    with Store(old) as store:
        (found,) = read_maps(Server(store))
        assert list(store.messages()) == log
    counts = {name: len(each.poses) for name, each in found.trajectories.items()}
    assert (counts, caplog.messages) == ({"ada": 20, "bob": 12}, [])
    truths = [flight_keyframes(landmarks(0), seed, 0.4 * seed)[1][0, :3, 3] for seed in (1, 2)]
    starts = [each.poses[0, :3, 3] for each in found.trajectories.values()]
    assert np.linalg.norm(starts[0] - starts[1]) == pytest.approx(
        np.linalg.norm(truths[0] - truths[1]), abs=0.05
    )
    assert query(old, "PRAGMA user_version") == [(2,)]


@pytest.mark.parametrize("shift_m", [0, 3])
def test_it_keeps_its_frame_even_if_the_first_start_was_cut_short(old, shift_m):
    ((blob,),) = query(old, "SELECT adjusted FROM sessions WHERE id = 0")
    poses = np.frombuffer(blob, "<f8").reshape(-1, 4, 4).copy()
    poses[:, :3, 3] += shift_m
    query(old, "UPDATE sessions SET adjusted = ? WHERE id = 0", poses.tobytes())
    with Store(old) as store:
        server = Server(store, deferred=True)
        for _ in range(10):
            server.work()
        server._follower.save()
    with Store(old) as store:
        (found,) = read_maps(Server(store))
    np.testing.assert_allclose(found.trajectories["ada"].poses, poses, atol=0.03)


def test_a_kill_during_the_migration_loses_nothing(old, tmp_path):
    log, size = query(old, "SELECT id, bytes FROM messages"), old.stat().st_size
    with Store(whole := shutil.copyfile(old, tmp_path / "whole.db")):
        pass
    half_written = []
    for limit in (size // 2, whole.stat().st_size - 1):
        shutil.copyfile(FORMAT_1_MAP, old)
        killed = subprocess.run([sys.executable, "-B", "-c", OPEN_UNTIL_KILLED, old, str(limit)])
        assert killed.returncode == -signal.SIGXFSZ
        half_written.append(old.read_bytes() != FORMAT_1_MAP.read_bytes())
        with Store(old):
            pass
        assert query(old, "SELECT id, bytes FROM messages") == log
        assert query(old, "SELECT * FROM manifests") == query(whole, "SELECT * FROM manifests")
    assert half_written == [False, True]  # it died in the journal, and then in the map itself


def test_damage_to_a_map_of_format_1_costs_only_the_messages_that_it_touches(old, caplog):
    query(old, "UPDATE messages SET bytes = substr(bytes, 1, 99) WHERE id = 32")
    data = bytearray(old.read_bytes())
    data[5 * 4096 : 6 * 4096] = bytes(4096)
    old.write_bytes(data)
    with Store(old) as store:
        kept = sum(len(each.poses) for each in read_maps(Server(store)))
    assert "message 32;" in caplog.text
    assert 25 < kept == 32 - caplog.text.count("that keyframe is lost") < 31
    assert old.with_name("map.damaged.1.db").read_bytes() == data
