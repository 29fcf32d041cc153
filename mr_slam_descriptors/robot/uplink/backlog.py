"""The queue of messages that have not been sent yet, which is thinned if it grows too long.

A keyframe's tracks are delta-coded against the previous keyframe's. They arrive coded, because the
budget needs their size at once. They are decoded on the way in and coded again on the way out, so
that the server can decode the stream whichever keyframes are left out.
"""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mr_slam_descriptors.protocol.chain import TrackChain, Tracks
from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.protocol.records import Uplink

CAPACITY = 5000  # this holds over half an hour of flight, in about 50 MB


class _Entry(NamedTuple):
    message: Uplink
    tracks: Tracks | None
    follows_on: bool = True  # the keyframe before it was not left out


class Backlog:
    """Holds messages in order, and gives each its sequence number when it leaves."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._entries: deque[_Entry] = deque()
        self._session_in = self._session_out = -1
        self._decoder, self._encoder = TrackChain(), TrackChain()
        self._sequence = 0

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def next_session(self) -> int | None:
        """The session of the oldest message, or None if there is no message."""
        return self._entries[0].message.session if self._entries else None

    def put(self, message: Uplink) -> None:
        if message.session != self._session_in:
            self._session_in, self._decoder = message.session, TrackChain()
        keyframe = message.keyframe
        tracks = self._decoder.unpack(keyframe.T_odom_cam, keyframe.tracks) if keyframe else None
        self._entries.append(_Entry(message, tracks))
        if len(self._entries) > CAPACITY:
            self._thin()

    def pop(self) -> Uplink:
        """Remove the oldest message, and return it with its sequence number."""
        message, tracks, follows_on = self._entries.popleft()
        if message.session != self._session_out:
            self._session_out = message.session
            self._encoder, self._sequence = TrackChain(), 0
        if (keyframe := message.keyframe) and tracks:
            changes = self._encoder.pack(keyframe.T_odom_cam, tracks)
            keyframe = replace(keyframe, tracks=changes, imu=keyframe.imu if follows_on else None)
        self._sequence += 1
        return replace(message, sequence=self._sequence - 1, keyframe=keyframe)

    def _thin(self) -> None:
        """Drop a quarter of the messages: every other one, where they are closest in time."""
        entries = list(self._entries)
        times_s = np.array([entry.message.statistics.duration_s for entry in entries])
        spans_s = times_s[2::2] - times_s[:-2:2]  # across each odd entry
        left_out = set((2 * np.argsort(spans_s, kind="stable")[: CAPACITY // 4] + 1).tolist())
        self._entries = deque(
            entry._replace(follows_on=False) if index - 1 in left_out else entry
            for index, entry in enumerate(entries)
            if index not in left_out
        )
        warning = "the outbox is full, as the server is not answering; keyframes are thinned"
        self._faults.add(Fault.THINNED_KEYFRAMES, warning, len(left_out))
