"""Sessions, keyframes and landmarks."""
