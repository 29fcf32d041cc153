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

# In the server's:
SAVE, ADJUST = "mr_slam/save", "mr_slam/adjust"
PATHS, LANDMARKS, LOOPS = "mr_slam/paths", "mr_slam/landmarks", "mr_slam/loops"

TF, DIAGNOSTICS = "/tf", "/diagnostics"
MAP_FRAME = "map"


def frames(robot: str) -> tuple[str, str]:
    return f"{robot}/odom", f"{robot}/base_link"
