"""Where images and their positions come from."""
