"""What the command line needs to know of training before, or without, loading torch."""

RECIPES = ("shipped", "paper")
ROLES = ("teacher", "student")
TEACHER_BITS = 128
