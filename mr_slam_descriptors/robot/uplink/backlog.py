"""The messages that wait for their first turn on the link. If they grow too many, they are thinned.

A keyframe's tracks are coded against the previous one's. So they are unpacked on the way in and
packed again on the way out, and the rest still decodes whichever are left out.
"""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mr_slam_descriptors.protocol.chain import TrackChain, Tracks
from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.protocol.records import Uplink

CAPACITY = 5000  # over half an hour of flight, in about 50 MB


class _Entry(NamedTuple):
    message: Uplink
    tracks: Tracks | None
    follows_on: bool = True  # the keyframe before it was not left out


class Backlog:
    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._entries: deque[_Entry] = deque()
        self._session_in = self._session_out = -1
        self._chain_in, self._chain_out, self._sequence = TrackChain(), TrackChain(), 0

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def next_session(self) -> int | None:
        return self._entries[0].message.session if self._entries else None

    def put(self, message: Uplink) -> None:
        if message.session != self._session_in:
            self._session_in, self._chain_in = message.session, TrackChain()
        keyframe = message.keyframe
        tracks = self._chain_in.unpack(keyframe.T_odom_cam, keyframe.tracks) if keyframe else None
        self._entries.append(_Entry(message, tracks))
        if len(self._entries) > CAPACITY:
            self._thin()

    def pop(self) -> Uplink:
        """The oldest, with its sequence."""
        message, tracks, follows_on = self._entries.popleft()
        if message.session != self._session_out:
            self._session_out, self._chain_out, self._sequence = message.session, TrackChain(), 0
        if (keyframe := message.keyframe) and tracks:
            changes = self._chain_out.pack(keyframe.T_odom_cam, tracks)
            keyframe = replace(keyframe, tracks=changes, imu=keyframe.imu if follows_on else None)
        self._sequence += 1
        return replace(message, sequence=self._sequence - 1, keyframe=keyframe)

    def _thin(self) -> None:
        """Leave out a quarter: every other one, where they are closest. The path stays covered."""
        entries = list(self._entries)
        times_s = np.array([entry.message.statistics.duration_s for entry in entries])
        spans_s = times_s[2::2] - times_s[:-2:2]  # across each odd entry
        left_out = set((2 * np.argsort(spans_s, kind="stable")[: CAPACITY // 4] + 1).tolist())
        self._entries = deque(
            entry._replace(follows_on=False) if index - 1 in left_out else entry
            for index, entry in enumerate(entries)
            if index not in left_out
        )
        complaint = "the outbox is full, as the server is not answering; keyframes are thinned"
        self._faults.add(Fault.THINNED_KEYFRAMES, complaint, len(left_out))
