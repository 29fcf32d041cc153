"""The names of topics, services and frames. This needs no ROS."""

# In a robot's namespace:
IMAGES = ("cam0/image_raw", "cam1/image_raw")
IMU = "imu0"
PLAYED_ODOMETRY = "own_odometry"
END = "end_of_recording"
KEYFRAMES = "keyframes"
CORRECTIONS = "corrections"
ODOMETRY = "odometry"
POSE = "pose"
PATH = "path"

# Below a sensor's topic. The underscore hides it from `ros2 topic list`.
CLAIM = "_mr_slam_claim"

# In the server's namespace:
SAVE, ADJUST = "mr_slam/save", "mr_slam/adjust"
PATHS, LANDMARKS, LOOPS = "mr_slam/paths", "mr_slam/landmarks", "mr_slam/loops"

TF, DIAGNOSTICS = "/tf", "/diagnostics"
MAP_FRAME = "map"


def robot_name(namespace: str) -> str:
    """Return the name of the robot in a namespace, which is that namespace's last part."""
    return namespace.rpartition("/")[2]


def frames(robot: str) -> tuple[str, str]:
    """Return the ids of a robot's odometry frame and base frame."""
    return f"{robot}/odom", f"{robot}/base_link"
