"""Visual-inertial odometry: the tracker, the initialiser and the filter."""
