"""The ROS 2 nodes, which are the only importers of rclpy."""
