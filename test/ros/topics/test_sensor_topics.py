"""Robots whose calibration files name the same absolute topics."""

import subprocess
import sys
import time

import pytest
from sensor_msgs.msg import Image

from mr_slam_descriptors.ros.launch.machines import robot_processes

from bags import write_kalibr

TOPIC = "/camera/image"
DRIVER = f"""
import time, rclpy
from sensor_msgs.msg import Image
rclpy.init()
camera = rclpy.create_node("driver").create_publisher(Image, "{TOPIC}", 1)
while not time.sleep(0.05):
    camera.publish(Image())
"""


@pytest.fixture
def start_robot(brief, tmp_path, processes):
    kalibr = write_kalibr(brief, tmp_path / "kalibr", cam0={"rostopic": TOPIC})

    def start(name):
        processes.start(robot_processes({"name": name, "calibration": str(kalibr), "mono": "true"}))

    return start


def listeners(observer, topic):
    return {each.node_namespace for each in observer.node.get_subscriptions_info_by_topic(topic)}


def test_a_robot_with_a_late_driver_waits_for_it_and_leaves_the_others_camera_alone(
    start_robot, processes, observer
):
    observer.node.create_publisher(Image, TOPIC, 1)
    start_robot("bob")
    processes.until(lambda: listeners(observer, TOPIC))
    start_robot("ada")
    processes.until_logged("ada.robot", "waiting for")
    assert listeners(observer, TOPIC) == {"/bob"}
    assert "it may be the sensor of /bob" in processes.log("ada.robot")

    observer.node.create_publisher(Image, f"/ada{TOPIC}", 1)
    processes.until(lambda: listeners(observer, f"/ada{TOPIC}") == {"/ada"})
    assert listeners(observer, TOPIC) == {"/bob"}


def test_a_topic_is_refused_for_as_long_as_it_has_two_publishers(start_robot, processes, observer):
    first, second = (observer.node.create_publisher(Image, TOPIC, 1) for _ in range(2))
    start_robot("ada")
    processes.until_logged("ada.robot", "waiting for")
    assert "has 2 publishers (/observer, /observer)" in processes.log("ada.robot")
    assert not listeners(observer, TOPIC)

    observer.node.destroy_publisher(second)
    processes.until(lambda: listeners(observer, TOPIC))
    processes.until(lambda: first.publish(Image()) or "damaged" in processes.log("ada.robot"))
    observer.node.create_publisher(Image, TOPIC, 1)
    processes.until(lambda: first.publish(Image()) or not listeners(observer, TOPIC))


def test_a_restarted_driver_is_heard_while_its_old_publisher_lingers(
    start_robot, processes, observer
):
    start_robot("ada")
    with subprocess.Popen([sys.executable, "-c", DRIVER]) as driver:
        try:
            processes.until_logged("ada.robot", "damaged")
            time.sleep(0.5)
        finally:
            driver.kill()
    time.sleep(1)
    camera = observer.node.create_publisher(Image, TOPIC, 1)
    image = Image(width=4, height=2, step=4, encoding="mono8", data=[0] * 8)
    processes.until(lambda: camera.publish(image) or "is 4x2" in processes.log("ada.robot"))
    assert observer.node.count_publishers(TOPIC) == 2
    assert "refused" not in processes.log("ada.robot")
