"""The robot, server and player nodes."""
