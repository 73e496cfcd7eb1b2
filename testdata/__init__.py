"""Fixtures that are compiled on the spot, and the corpus of cases and logs."""
