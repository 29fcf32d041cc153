"""What runs on each robot."""
