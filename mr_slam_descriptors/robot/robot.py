"""One robot: measurements in, poses and uplink bytes out."""

import logging
import secrets
from pathlib import Path

import numpy as np

from mr_slam_descriptors.numerics.stage_timer import StageTimer
from mr_slam_descriptors.protocol.bits import ProtocolError
from mr_slam_descriptors.protocol.codec import decode, encode
from mr_slam_descriptors.protocol.faults import Fault, Faults
from mr_slam_descriptors.protocol.records import (
    ROBOT_STAGES,
    Correction,
    Keyframe,
    Statistics,
    Uplink,
    check_name,
)
from mr_slam_descriptors.robot.descriptors.place_coder import PlaceCoder
from mr_slam_descriptors.robot.descriptors.student import Student
from mr_slam_descriptors.robot.intake import Intake
from mr_slam_descriptors.robot.odometry.external import ExternalOdometry
from mr_slam_descriptors.robot.odometry.odometry import Estimate, Odometry
from mr_slam_descriptors.robot.odometry.window import Window
from mr_slam_descriptors.robot.uplink.keyframes import KeyframeMaker
from mr_slam_descriptors.robot.uplink.outbox import Outbox
from mr_slam_descriptors.sensors.measurements import Measurement, Playtime
from mr_slam_descriptors.sensors.rig import Rig
from mr_slam_descriptors.settings import Settings
from mr_slam_descriptors.share import STUDENT


def load_models(settings: Settings) -> tuple[Student, PlaceCoder | None]:
    student = Student(Path(settings.model or STUDENT).expanduser())
    place_model = Path(settings.place_model).expanduser()
    return student, PlaceCoder(place_model) if settings.place_model else None


class Robot:
    def __init__(
        self, name: str, rig: Rig, settings: Settings | None = None, boot_id: int | None = None
    ) -> None:
        """`boot_id` must differ at each start of a robot of this name. By default it is random."""
        self.name = check_name(name)
        self.T_map_odom, self.map_id = np.eye(4), -1  # as the server last said, if it has
        self._log = logging.getLogger(f"mr_slam.{name}")
        self.faults, self.stages = Faults(self._log), StageTimer()
        self._rig, self._settings = rig, settings or Settings()
        self._models = load_models(self._settings)
        kind = Odometry if rig.has_imu else ExternalOdometry
        self.odometry = kind(rig, self._settings.max_tracks, self._log)
        self._intake = Intake(self.odometry, rig, self.faults)
        self._outbox = Outbox(self.faults, self._settings.max_uplink_bytes_per_s)
        self._keyframes: KeyframeMaker | None = None
        self._boot_id, self._session = secrets.randbits(32) if boot_id is None else boot_id, 0
        self._lead_ns = -(2**63)  # of the link's clock over the caller's
        self._frames, self._playtime = 0, Playtime()

    @property
    def duration_ns(self) -> int:
        """Of the frames so far."""
        return self._playtime.elapsed_ns

    @property
    def statistics(self) -> Statistics:
        cpu_ms = (1e3 * self.stages.cpu_s[each] / max(self._frames, 1) for each in ROBOT_STAGES)
        faults = (self.faults.counts[fault] for fault in Fault)
        return Statistics(self._frames, self.duration_ns * 1e-9, tuple(cpu_ms), tuple(faults))

    @property
    def unacknowledged(self) -> int:
        return len(self._outbox)

    @property
    def unanswered(self) -> bool:
        """Whether the link to the server seems to be down."""
        return self._outbox.unanswered

    @property
    def waiting_for(self) -> str | None:
        """Why measurements give no poses, if they do not."""
        return self._intake.waiting_for or self.odometry.waiting_for

    def add(self, measurement: Measurement) -> list[Estimate]:
        """Take one measurement, and return the pose at each frame that it completes."""
        estimates = []
        for frame in self._intake.add(measurement):
            self._frames += 1
            self._playtime.advance(frame.stamp_ns)
            with self.stages("odometry"):
                estimate = self.odometry.process(frame)
            if estimate:
                estimates.append(estimate)
                self._post_keyframes(final=False)
        return estimates

    def tick(self, now_ns: int) -> bytes | None:
        """The message to send now, if one is due. Call it about ten times a second, or more."""
        # A recording that plays fast sets the pace, as the budget is per second of its own time.
        self._lead_ns = max(self._lead_ns, self.duration_ns - now_ns)
        return self._outbox.tick(now_ns + self._lead_ns)

    def receive(self, data: bytes) -> None:
        try:
            correction = decode(data)
            if not isinstance(correction, Correction):
                raise ProtocolError("it is an uplink message")
        except ProtocolError as error:
            self.faults.add(Fault.REFUSED_CORRECTIONS, f"refused a correction: {error}")
            return
        if correction.boot_id == self._boot_id:
            self._outbox.acknowledge(correction)
            self.T_map_odom, self.map_id = correction.T_map_odom, correction.map_id

    def finish(self) -> None:
        """Queue the last keyframes and the farewell. Tick on until nothing is unacknowledged."""
        self._intake.finish()
        self._post_keyframes(final=True)
        self._outbox.put(self._message(None))

    def _post_keyframes(self, final: bool) -> None:
        """Keyframes lag, and wait while the odometry is in doubt, so a failure never gets out."""
        if (window := self.odometry.window) and self.odometry.trusted:
            with self.stages("keyframes"):
                maker = self._keyframe_maker(window)
                for keyframe in maker.take(final):
                    message = self._message(keyframe)
                    try:
                        decode(data := encode(message))
                    except ProtocolError as error:
                        # The server would refuse it too, and the outbox would resend it for ever.
                        # Later keyframes build on its tracks, so the session ends here.
                        self.odometry.restart(f"a keyframe cannot be sent, as {error}")
                        return
                    self._outbox.put(message)
                    maker.budget.charge(len(data))

    def _keyframe_maker(self, window: Window) -> KeyframeMaker:
        """That of the current session. Each start of the odometry begins one."""
        if self._keyframes is None or self._keyframes.window is not window:
            self._session = (self._session + bool(self._keyframes)) % 2**16
            parts = self._rig, *self._models, self._settings
            self._keyframes = KeyframeMaker(self.odometry, window, *parts)
        return self._keyframes

    def _message(self, keyframe: Keyframe | None) -> Uplink:
        ids = self.name, self._boot_id, self._session, self._models[0].fingerprint
        return Uplink(*ids, self.statistics, keyframe)
