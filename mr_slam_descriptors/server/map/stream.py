"""Decodes one session's keyframes, and remembers which landmarks its tracks follow."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from mr_slam_descriptors.protocol.chain import TrackChain
from mr_slam_descriptors.protocol.records import Keyframe
from mr_slam_descriptors.server.loops.local_map import Features
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.lens import correct_bearings
from mr_slam_descriptors.server.map.tables import NONE

_REMEMBERED_KEYFRAMES = 8  # a hypothesis is tested on these, which is 3 s of motion
_SAVED = "next_sequence", "track_ids", "landmarks", "observed"  # the attributes in a snapshot


@dataclass(frozen=True)
class IncomingKeyframe:
    """A keyframe that has come to the server, before it is known whether the map will keep it."""

    session: int
    number: int  # among the keyframes of its session
    message: Keyframe
    T_imu_cam: np.ndarray  # (4, 4), as bundle adjustment has refined it
    follows_on: bool  # no message was lost just before it
    bearings: np.ndarray  # (N, 3): as they were sent
    features: Features


class SessionStream:
    """What the server remembers of a session's latest keyframes."""

    def __init__(self) -> None:
        self.chain = TrackChain()
        self.recent: deque[IncomingKeyframe] = deque(maxlen=_REMEMBERED_KEYFRAMES)
        self.next_sequence = np.zeros(1, np.int64)
        # The tracks of the last keyframe, and the landmarks that they follow.
        self.track_ids = np.zeros(0, np.int64)
        self.landmarks = np.zeros(0, np.int64)
        self.observed = np.zeros(0, bool)  # a map keyframe has an observation of the track

    @classmethod
    def restored(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> Self:
        """Go on from what `arrays` returned. The latest keyframes themselves are not saved."""
        own = {
            name.removeprefix(prefix): each
            for name, each in arrays.items()
            if name.startswith(prefix)
        }
        stream = cls()
        stream.chain.restore(own)
        for name in _SAVED:
            setattr(stream, name, own[name])
        return stream

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """Return the stream's state for a snapshot, with `prefix` before each name."""
        own = self.chain.decoder_state() | {name: getattr(self, name) for name in _SAVED}
        return {prefix + name: each for name, each in own.items()}

    def forget_landmarks(self) -> None:
        """Detach the tracks from their landmarks, which an undone merge may have split."""
        self.landmarks = np.full(len(self.landmarks), NONE)

    def renewed(self) -> np.ndarray:
        """Return a mask of the last keyframe's descriptors that the one before it did not have."""
        descriptors = self.recent[-1].features.descriptors
        earlier = self.recent[-2].features.descriptors if len(self.recent) > 1 else descriptors[:0]
        return ~np.isin(descriptors, earlier)

    def unpack(
        self, atlas: Atlas, session: int, message: Keyframe, sequence: int
    ) -> IncomingKeyframe:
        """Decode a keyframe's tracks, and find the landmarks that they already follow."""
        follows_on = bool(sequence == self.next_sequence[0])
        self.next_sequence[0] = sequence + 1
        if not follows_on:
            self.chain.break_off()
        tracks = self.chain.unpack(message.T_odom_cam, message.tracks)
        # Both lists of ids rise, as tracks keep their order and new ones come last.
        followed = tracks.ids <= self.track_ids.max(initial=NONE)
        kept = self.track_ids.searchsorted(tracks.ids[followed])
        landmarks = np.full(len(followed), NONE)
        observed = np.zeros(len(followed), bool)
        landmarks[followed] = atlas.current(self.landmarks[kept])
        observed[followed] = self.observed[kept]
        self.track_ids = tracks.ids
        self.landmarks = landmarks
        self.observed = observed
        descriptors = np.ascontiguousarray(tracks.codes).view(np.uint64).ravel()
        bearings = correct_bearings(tracks.bearings, atlas.sessions["lens_error"][session])
        features = Features(
            bearings,
            tracks.ranges_m * atlas.sessions["scale"][session],
            tracks.range_errors.copy(),
            descriptors,
            landmarks.copy(),
        )
        number = int(atlas.sessions["keyframes"][session])
        T_imu_cam = atlas.T_imu_cam(session) if number else message.T_imu_cam
        self.recent.append(
            IncomingKeyframe(
                session, number, message, T_imu_cam, follows_on, tracks.bearings, features
            )
        )
        return self.recent[-1]
