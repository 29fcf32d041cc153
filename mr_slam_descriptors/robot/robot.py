"""One robot: measurements in, poses and uplink bytes out."""

import logging
import time
from pathlib import Path

from mr_slam_descriptors.descriptors.student import Student
from mr_slam_descriptors.odometry.odometry import Estimate, Odometry
from mr_slam_descriptors.odometry.window import Window
from mr_slam_descriptors.protocol.bits import ProtocolError
from mr_slam_descriptors.protocol.codec import decode
from mr_slam_descriptors.protocol.records import Correction, Keyframe, Tally, Uplink
from mr_slam_descriptors.robot.intake import Intake
from mr_slam_descriptors.robot.keyframes import KeyframeMaker
from mr_slam_descriptors.robot.outbox import Outbox
from mr_slam_descriptors.sensors import Frame, ImuSample, Rig
from mr_slam_descriptors.settings import Settings
from mr_slam_descriptors.share import STUDENT


def load_student(settings: Settings) -> Student:
    return Student(Path(settings.model or STUDENT).expanduser())


class Robot:
    """`session` must differ from any that the server has had from an earlier run of this robot."""

    def __init__(self, name: str, rig: Rig, settings: Settings, session: int = 0) -> None:
        self.name = name
        self.correction: Correction | None = None  # the latest for the current session
        self._log = logging.getLogger(f"mr_slam.{name}")
        self._rig, self._settings = rig, settings
        self._student = load_student(settings)
        self.odometry = Odometry(rig, settings.max_tracks, self._log)
        self._intake = Intake(self.odometry, rig, self._log)
        self._outbox = Outbox(self._log, settings.max_uplink_bytes_per_s)
        self._keyframes: KeyframeMaker | None = None
        self._session, self._sequence = session, 0
        self._lead_ns = -(2**63)  # of the link's clock over the caller's
        self._frames, self._last_ns, self._duration_ns, self._odometry_cpu_s = 0, 0, 0, 0.0

    @property
    def tally(self) -> Tally:
        cpu_ms = 1e3 * self._odometry_cpu_s / max(self._frames, 1)
        return Tally(self._frames, self._duration_ns * 1e-9, cpu_ms)

    @property
    def unacknowledged(self) -> int:
        return len(self._outbox)

    def add(self, measurement: ImuSample | Frame) -> list[Estimate]:
        """Take one measurement, and return the pose at each frame that it completes."""
        estimates = []
        for frame in self._intake.add(measurement):
            if estimate := self._run_odometry(frame):
                estimates.append(estimate)
                self._post_keyframes(final=False)
        return estimates

    def tick(self, now_ns: int) -> bytes | None:
        """The message to send now, if one is due. Call it about ten times a second, or more."""
        # A recording that plays fast sets the pace, as the budget is per second of its own time.
        self._lead_ns = max(self._lead_ns, self._duration_ns - now_ns)
        return self._outbox.tick(now_ns + self._lead_ns)

    def receive(self, data: bytes) -> None:
        try:
            correction = decode(data)
            if not isinstance(correction, Correction):
                raise ProtocolError("it is an uplink message")
        except ProtocolError as error:
            self._log.warning("refused a correction: %s", error)
            return
        self._outbox.acknowledge(correction)
        if correction.session == self._session:
            self.correction = correction

    def finish(self) -> None:
        """Queue the last keyframes and the farewell. Tick on until nothing is unacknowledged."""
        self._intake.finish()
        self._post_keyframes(final=True)
        self._post(None)

    def _run_odometry(self, frame: Frame) -> Estimate | None:
        start_s = time.thread_time()
        estimate = self.odometry.process(frame)
        self._odometry_cpu_s += time.thread_time() - start_s
        self._duration_ns += max(frame.stamp_ns - self._last_ns, 0) if self._frames else 0
        self._frames, self._last_ns = self._frames + 1, frame.stamp_ns
        return estimate

    def _post_keyframes(self, final: bool) -> None:
        """Keyframes lag, and wait while the odometry is in doubt, so a failure never gets out."""
        if (window := self.odometry.window) and self.odometry.trusted:
            maker = self._keyframe_maker(window)
            for keyframe in maker.take(final):
                maker.budget.charge(self._post(keyframe))

    def _keyframe_maker(self, window: Window) -> KeyframeMaker:
        """That of the current session. Each start of the odometry begins one."""
        if self._keyframes is None or self._keyframes.window is not window:
            if self._keyframes:
                self._session, self._sequence = (self._session + 1) % 2**32, 0
                self.correction = None
            parts = self._rig, self._student, self._settings
            self._keyframes = KeyframeMaker(self.odometry, window, *parts)
        return self._keyframes

    def _post(self, keyframe: Keyframe | None) -> int:
        """Returns the size of its message."""
        ids = self.name, self._session, self._sequence, 0, self._student.fingerprint
        self._sequence += 1
        return self._outbox.put(Uplink(*ids, self.tally, keyframe))
