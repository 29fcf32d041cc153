"""Multi-robot visual-inertial SLAM with 64-bit learned descriptors."""
