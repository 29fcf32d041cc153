"""What robots and the server say to each other, and its bytes."""
