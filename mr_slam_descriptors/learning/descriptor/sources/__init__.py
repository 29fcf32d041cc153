"""Patches with known matches, from every kind of data that users have. No torch here."""
