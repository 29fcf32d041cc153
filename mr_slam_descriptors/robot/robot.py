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
    UNPLACED,
    Correction,
    Keyframe,
    Statistics,
    Uplink,
    check_name,
)
from mr_slam_descriptors.robot.descriptors.place_coder import PlaceCoder
from mr_slam_descriptors.robot.descriptors.student import Student
from mr_slam_descriptors.robot.intake import Intake
from mr_slam_descriptors.robot.odometry.estimate import Estimate
from mr_slam_descriptors.robot.odometry.external import ExternalOdometry
from mr_slam_descriptors.robot.odometry.odometry import Odometry
from mr_slam_descriptors.robot.odometry.window import Window
from mr_slam_descriptors.robot.uplink.keyframes import KeyframeSelector
from mr_slam_descriptors.robot.uplink.outbox import Outbox
from mr_slam_descriptors.sensors.measurements import Measurement, Playtime
from mr_slam_descriptors.sensors.rig import Rig
from mr_slam_descriptors.settings import Settings
from mr_slam_descriptors.share import STUDENT

_TOLERATED_DOUBTS = 5  # frames; the odometry gets over a knock in fewer, which needs no warning


def load_models(settings: Settings) -> tuple[Student, PlaceCoder | None]:
    """Load the descriptor network, and the place model if the settings name one."""
    student = Student(Path(settings.model or STUDENT).expanduser())
    place_model = Path(settings.place_model).expanduser()
    return student, PlaceCoder(place_model) if settings.place_model else None


class Robot:
    """Runs odometry on one robot's measurements, and sends keyframes to the server.

    Give it measurements with `add`, send what `tick` returns, and pass the server's replies to
    `receive`. It starts no thread and reads no clock to decide anything.
    """

    def __init__(
        self, name: str, rig: Rig, settings: Settings | None = None, boot_id: int | None = None
    ) -> None:
        """`boot_id` must differ at each start of a robot of this name. By default it is random."""
        self.name = check_name(name)
        # These two come from the server's last correction. The map's id is -1 before the first.
        self.T_map_odom, self.map_id = np.eye(4), -1
        self._log = logging.getLogger(f"mr_slam.{name}")
        self.faults = Faults(self._log)
        self.stages = StageTimer()
        self._rig = rig
        self._settings = settings or Settings()
        self._student, self._place_coder = load_models(self._settings)
        kind = Odometry if rig.has_imu else ExternalOdometry
        self.odometry = kind(rig, self._settings.max_tracks, self._log)
        self.intake = Intake(self.odometry, rig, self.faults)
        self._outbox = Outbox(self.faults, self._settings.max_uplink_bytes_per_s)
        self._keyframes: KeyframeSelector | None = None
        self._boot_id = secrets.randbits(32) if boot_id is None else boot_id
        self._session = 0
        self._lead_ns = -(2**63)  # how far the outbox's clock is ahead of the caller's
        self._frames = 0
        self._playtime = Playtime()

    @property
    def duration_ns(self) -> int:
        """The time that the frames so far span, without jumps of the clock."""
        return self._playtime.elapsed_ns

    @property
    def statistics(self) -> Statistics:
        """The counts and CPU times that go to the server with every message."""
        cpu_ms = (1e3 * self.stages.cpu_s[each] / max(self._frames, 1) for each in ROBOT_STAGES)
        faults = {str(fault): count for fault, count in self.faults.counts.items() if count}
        return Statistics(self._frames, self.duration_ns * 1e-9, tuple(cpu_ms), faults)

    @property
    def unacknowledged(self) -> int:
        """The number of messages that the server has not yet stored."""
        return len(self._outbox)

    @property
    def unanswered(self) -> bool:
        """Whether the link to the server seems to be down."""
        return self._outbox.unanswered

    @property
    def waiting_for(self) -> str | None:
        """What the robot needs before it can give poses, or None if it gives them."""
        return self.intake.waiting_for or self.odometry.waiting_for

    def add(self, measurement: Measurement) -> list[Estimate]:
        """Take one measurement, and return the pose at each frame that it completes."""
        estimates = []
        for frame in self.intake.add(measurement):
            self._frames += 1
            self._playtime.advance(frame.stamp_ns)
            with self.stages("odometry"):
                estimate = self.odometry.process(frame)
            if doubt := self.odometry.doubt:
                warning = f"the odometry cannot be trusted: {doubt.reason}"
                self.faults.add(doubt.fault, warning, warn_at=_TOLERATED_DOUBTS)
            if estimate:
                estimates.append(estimate)
                self._queue_keyframes(final=False)
        return estimates

    def tick(self, now_ns: int) -> bytes | None:
        """Return the message to send now, if one is due. Call this at least ten times a second."""
        # A recording that plays fast sets the pace, as the budget is per second of its own time.
        self._lead_ns = max(self._lead_ns, self.duration_ns - now_ns)
        return self._outbox.tick(now_ns + self._lead_ns)

    def receive(self, data: bytes) -> None:
        """Take a reply from the server, which acknowledges messages and updates `T_map_odom`."""
        try:
            correction = decode(data)
            if not isinstance(correction, Correction):
                raise ProtocolError("it is an uplink message")
        except ProtocolError as error:
            self.faults.add(Fault.REFUSED_CORRECTIONS, f"refused a correction: {error}")
            return
        if correction.boot_id == self._boot_id:
            self._outbox.acknowledge(correction)
            if correction.map_id != UNPLACED.map_id:
                self.T_map_odom, self.map_id = correction.T_map_odom, correction.map_id

    def finish(self) -> None:
        """Queue the last keyframes and the end-of-stream message.

        Keep calling `tick` afterwards, until `unacknowledged` is zero.
        """
        self.intake.finish()
        self._queue_keyframes(final=True)
        self._outbox.put(self._message(None))

    def _queue_keyframes(self, final: bool) -> None:
        """Put the keyframes that are due into the outbox.

        Keyframes lag behind the newest frame, and wait while the odometry is not trusted. So the
        poses that lead up to a failure are never sent.
        """
        window = self.odometry.window
        if window is None or not self.odometry.trusted:
            return
        with self.stages("keyframes"):
            selector = self._keyframe_selector(window)
            for keyframe in selector.take(final):
                message = self._message(keyframe)
                try:
                    data = encode(message)
                    decode(data)
                except ProtocolError as error:
                    # The server would refuse it too, and the outbox would resend it for ever.
                    # Later keyframes build on its tracks, so the session ends here.
                    self.odometry.restart(f"a keyframe cannot be sent, as {error}")
                    return
                self._outbox.put(message)
                selector.budget.charge(len(data))

    def _keyframe_selector(self, window: Window) -> KeyframeSelector:
        """Return the current session's keyframe selector, starting a session if needed."""
        if self._keyframes is not None:
            if self._keyframes.window is window:
                return self._keyframes
            self._session = (self._session + 1) % 2**16  # it has 16 bits on the wire
        self._keyframes = KeyframeSelector(
            self.odometry, window, self._rig, self._student, self._place_coder, self._settings
        )
        return self._keyframes

    def _message(self, keyframe: Keyframe | None) -> Uplink:
        """Return the message for a keyframe, or the end-of-stream message for None."""
        model = self._student.fingerprint
        return Uplink(self.name, self._boot_id, self._session, model, self.statistics, keyframe)
