"""Runs the odometry on a recording, to learn what it finds wrong with the sensors."""

import logging
from collections import Counter

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.protocol.faults import Faults
from mr_slam_descriptors.robot.intake import Intake
from mr_slam_descriptors.robot.odometry.health import Doubt
from mr_slam_descriptors.robot.odometry.odometry import Odometry
from mr_slam_descriptors.sensors.measurements import Measurement, Playtime
from mr_slam_descriptors.sensors.rig import Rig
from mr_slam_descriptors.settings import Settings

_quiet = logging.Logger("mr_slam.check", logging.ERROR)  # the findings say what it would log


class TrialRun:
    """Feeds the odometry, and keeps the statistics that a robot has no use for."""

    def __init__(self, rig: Rig) -> None:
        self.rig, self.odometry = rig, Odometry(rig, Settings().max_tracks, _quiet)
        self.intake = Intake(self.odometry, rig, Faults())
        self.playtime = Playtime()
        self.doubted_ns: Counter[Doubt] = Counter()
        self.jitters_ns: list[int] = []
        self.noise_densities: list[list[float]] = []  # of the gyroscope and the accelerometer
        self._refused = not rig.has_imu

    def add(self, measurement: Measurement) -> None:
        if self._refused:
            return
        try:
            frames = list(self.intake.add(measurement))
        except InputError:  # the stamps have a wrong unit, which another check names
            self._refused = True
            return
        for frame in frames:
            self.odometry.process(frame)
            step_ns = self.playtime.advance(frame.stamp_ns)
            self.jitters_ns.append(frame.jitter_ns)
            if doubt := self.odometry.doubt:
                self.doubted_ns[doubt] += step_ns
            if found := self.odometry.calibration.settled:
                self.noise_densities.append(found.noise.as_array()[:2].tolist())
