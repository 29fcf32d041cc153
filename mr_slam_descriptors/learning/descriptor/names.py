"""The names and sizes that the command line needs without loading torch."""

RECIPES = ("shipped", "paper")
ROLES = ("teacher", "student")
TEACHER_BITS = 128
